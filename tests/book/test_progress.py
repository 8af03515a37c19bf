import nbclient
import nbformat

CELL = """
import time
from bdlsparse.method.common.progress import progress_bar

with progress_bar("Training", 2) as bar:
    time.sleep(2.1)
    bar.update()
"the result"
"""


def test_a_notebook_keeps_the_result_and_no_widget_after_a_bar(monkeypatch):
    monkeypatch.delenv("BDLSPARSE_PROGRESS", raising=False)
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CELL)])
    outputs = nbclient.execute(notebook, kernel_name="python3").cells[0].outputs
    assert [output["data"] for output in outputs] == [{"text/plain": ""}, {"text/plain": "'the result'"}]
