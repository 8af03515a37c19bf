"""A user's masks, samplers, settings and chains, through the study, the records and the figures."""

import re
import secrets
from dataclasses import dataclass, replace
from types import SimpleNamespace

import matplotlib.pyplot as plt
import pandas as pd
import pytest
import torch
from toys import FIXTURES, ROOT, tiny_study

import bdlsparse as bs
from bdlsparse import viz
from bdlsparse.samplers import SGHMCSettings, SGLDSettings
from bdlsparse.study import MaskMethod, Study, experiments, get_profile, offer, on_record, records, summary
from bdlsparse.study.execution import scheduling


@pytest.fixture
def legends(monkeypatch):
    """For each figure that is shown, its labels with their colours and dashes."""
    shown = []

    def show():
        (legend,) = plt.gcf().legends
        plt.gcf().draw_without_rendering()
        assert not any(legend.get_window_extent().overlaps(axis.bbox) for axis in plt.gcf().axes)
        lines = zip(legend.get_texts(), legend.get_lines(), strict=True)
        shown.append(
            {text.get_text(): (line.get_color(), line._unscaled_dash_pattern) for text, line in lines}
        )
        plt.close()

    monkeypatch.setattr(plt, "show", show)
    return shown


def test_the_manuals_page_runs_in_worker_processes(tmp_path, monkeypatch, legends):
    """test_install.py runs its loop over papermill, for which a study stands in here."""
    small = replace(get_profile("smoke"), name="paper")
    monkeypatch.setattr("bdlsparse.study.study.get_profile", lambda *_: small)
    monkeypatch.setenv("BDLSPARSE_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    page, names = (ROOT / "book/manual/own_idea.md").read_text(), {"__name__": "__main__"}
    mask, figure, _, *others = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    (tmp_path / "mine.py").write_text(mask)
    with monkeypatch.context() as patch:
        patch.setattr(scheduling, "WORTH_A_PROCESS_SECONDS", 0)
        study = Study("fmnist", "paper", sparsities=0.83, workers=2)
        offer("metrics", study.evaluate(experiments.many_chains(study, ["mine:SNIP"], [10])), "results")
    for block in (figure, *others):
        exec(block, names)
    headline, variants = legends
    assert {"SNIP-SGHMC ×10", "IPR-SGHMC", "RLM(F)-SGHMC ×10"} <= {*headline}
    assert headline["SNIP-SGHMC ×10"][0] not in viz.COLOURS.values()
    assert len({str(look) for look in variants.values()}) == 3
    assert names["results"]["sparsity"].tolist() == pytest.approx([0.832], abs=1e-3)
    assert [names[table]["inference"][0] for table in ("annealed", "late")] == ["annealed", "late samples"]
    with pytest.raises(ValueError, match="no other scale compares"):
        viz.plot_headline(names["results"].assign(profile="quick"))


def test_a_readers_method_in_one_mask_is_in_the_legend_of_distances(legends):
    recorded = on_record("posterior").query("inference in ['SGD', 'HMC']")
    own = recorded.query("method == 'RLM(F)'").head(1).assign(inference="mine")
    viz.plot_distances(pd.concat([recorded, own], ignore_index=True))
    assert set(*legends) == {"SGD", "HMC", "mine"}


def test_rows_survive_a_csv_file(tmp_path, legends):
    def saved_and_read(rows):
        rows.to_csv(tmp_path / "rows.csv", index=False)
        return pd.read_csv(tmp_path / "rows.csv")

    rows = on_record("metrics", dataset="fmnist").query("method == 'IPR' and inference == 'OPT'")
    pd.testing.assert_frame_equal(summary(saved_and_read(rows), "nll"), summary(rows, "nll"))
    traces = on_record("traces", dataset="fmnist").query("level == 83 and method == 'IPR'")
    assert viz.ChainExplorer(saved_and_read(traces)).data["rows"] == viz.ChainExplorer(traces).data["rows"]
    viz.plot_traces(saved_and_read(traces))
    assert set(*legends) == {"IPR-SGHMC"}


def test_a_sparse_parameter_of_ones_own_stays_sparse_when_it_is_sampled(subset):
    class Linear(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.matrix = torch.nn.Parameter(torch.zeros(784, 10))

        def forward(self, x):
            return x.flatten(1) @ self.matrix

    model, keep = Linear(), torch.arange(7_840).view(784, 10) % 19 == 0
    bs.train_sgd(model, subset.train, mask={"matrix": keep}, epochs=1, seed=0)
    chain = bs.sample_sghmc(model, subset.train, burn_in=0, samples=1, seed=0)
    assert chain.state_dict()["matrix"].ne(0).equal(keep)


def test_a_users_copy_of_our_method_gives_the_same_kind_of_run_and_is_cached(tmp_path, epochs_run):
    study = tiny_study(tmp_path)
    own = MaskMethod("mine", lambda model, _, sparsity, seed: bs.random_global_mask(model, sparsity))
    run = study.sgd(own, 3)
    assert bs.mask_sparsity(study.chain(run).mask) == bs.mask_sparsity(study.mask(study.sgd("RGM", 3)))
    torch.testing.assert_close(study.mask(run), study.chain(run).mask)  # although it ignores its seed
    epochs_run.clear()
    tiny_study(tmp_path).chain(study.sgd(own, 3))
    assert not epochs_run


def test_an_edit_to_a_method_makes_a_new_run_and_a_comment_does_not(tmp_path):
    def key(source, file="cell 1"):
        names = {"__name__": "__main__", "torch": torch}
        exec(compile(source, file, "exec"), names)
        return study.sgd(MaskMethod("mine", names["find"]), 2).key

    study = tiny_study(tmp_path)
    source = (
        "K = torch.ones(2)\ndef cut(x, by=1): return x + 3\ndef find(*_): return {n: cut(K) for n in 'ab'}"
    )
    edits = [("ones", "zeros"), ("+ 3", "+ 4"), ("+ 3", "- 3"), ("by=1", "by=2"), ("'ab'", "'ac'")]
    assert len({key(source), *(key(source.replace(*edit)) for edit in edits)}) == len(edits) + 1
    assert key(source) == key(f"# a comment\n\n{source}", "cell 2")


@pytest.mark.parametrize(
    "make", [lambda k: SimpleNamespace(k=k), lambda k: pd.Series([k]), range, torch.nn.Softmax]
)
def test_any_value_that_a_method_reads_is_in_its_runs_name(tmp_path, make):
    def key(value):
        return study.sgd(MaskMethod("mine", lambda *_: (value, study)), 2).key

    study = tiny_study(tmp_path)
    assert key(make(1)) == key(make(1)) != key(make(2))


def test_a_row_has_the_mask_that_was_used_however_it_was_found(tmp_path):
    def unseeded(model, *_):
        return bs.random_global_mask(model, 0.5, seed=secrets.randbits(32))

    study = tiny_study(tmp_path)
    run, dense = (
        study.sgd(MaskMethod("luck", unseeded), 2),
        MaskMethod("all", lambda m, *_: bs.random_global_mask(m, 0)),
    )
    torch.testing.assert_close(study.mask(run), study.chain(run).mask)
    assert study.evaluate([run, study.sgd(dense, 2)])["sparsity"].tolist() == pytest.approx(
        [0.5, 0], abs=0.01
    )


def test_a_users_sampler_keeps_its_defaults_and_may_look_at_its_length(tmp_path):
    @dataclass(frozen=True, kw_only=True)
    class Falling(SGHMCSettings):
        friction: float = 0.9

        def rate(self, epoch, within=0.0):
            return self.lr * (1 - epoch / self.epochs)

    study = tiny_study(tmp_path)
    runs = [study.sample(study.sgd("RGM", 2), Falling, samples=samples) for samples in (2, 6)]
    for run in runs:
        assert study.chain(run).trace["lr"].tolist() == [*map(run.settings.rate, range(run.settings.epochs))]
    assert (run.settings.friction, run.settings.burn_in) == (0.9, study.profile.sghmc.burn_in)
    assert (
        study.describe([study.sghmc(run.parent, T) for T in (1, 0.5)])["variant"] == "usual + temperature=0.5"
    )


def test_every_sampler_and_setting_has_a_name_of_its_own(tmp_path):
    @dataclass(frozen=True, kw_only=True)
    class Still(SGHMCSettings):
        def update(self, lr, num_data):
            return super().update(lr, num_data)._replace(noise=0.0)

    study = tiny_study(tmp_path)
    start = study.sgd("RGM", 2)
    changes = [{"lr": "1e-3"}, {"prior_precision": 20}, {"friction": 1}, {"thin": 2}, {"schedule": "cosine"}]
    runs = [study.sghmc(start), *(study.sghmc(start, **change) for change in changes)]
    runs += [study.sample(start, SGLDSettings), study.sample(start, Still)]
    rows = pd.DataFrame(map(study.describe, runs))
    assert len({run.key for run in runs}) == len(runs) == len(rows.drop_duplicates(["inference", "variant"]))
    assert rows.loc[:2, ["lr", "prior_precision", "variant"]].to_numpy().tolist() == [
        [0.01, 60, ""],
        [0.001, 60, "lr=0.001"],
        [0.01, 20, "prior_precision=20"],
    ]
    assert study.sghmc(start, lr=0.01, thin=1).key == runs[0].key
    assert tiny_study(tmp_path, lr="1e-3").sghmc(start).key == runs[1].key


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda s: s.sghmc(s.sgd(), prior=3), "Unknown setting 'prior'"),
        (lambda s: s.sample(s.sgd(), SGLDSettings()), "a class of sampler"),
        (lambda s: s.sgd(MaskMethod("IPR", print), 1), "another name"),
        (lambda s: s.sgd("nowhere:SNIP", 0.5), "Define SNIP in the module nowhere"),
        (lambda s: s.sgd("math:pi", 0.5), "is no MaskMethod"),
        (lambda s: s.sgd("IPR", 83), "pass the fraction 0.83"),
        (lambda s: s.sgd(MaskMethod(print, "name"), 1), "a name and a function"),
        (lambda s: s.chain(s.sgd(MaskMethod("none", lambda *_: None), 1)), "none gave no mask"),
        (lambda s: s.chain(s.sgd(MaskMethod("odd", lambda *_: {"w": torch.ones(1)}), 1)), "names 'w'"),
    ],
)
def test_a_mistake_is_named(tmp_path, attempt, message):
    with pytest.raises((ValueError, TypeError), match=message):
        attempt(tiny_study(tmp_path))


def test_scoring_our_own_chain_gives_the_row_of_evaluate(tmp_path):
    study = tiny_study(tmp_path)
    run = study.sghmc(study.sgd("RGM", 3), "1/N")
    expected = study.evaluate([run])
    row = study.score([study.chain(run)], method="RGM", inference="SGHMC", temperature="1/N")
    assert list(row) == list(expected)
    same = ["rounds", "sparsity", "temperature", "samples", "bytes", "accuracy", "nll", "ece"]
    pd.testing.assert_frame_equal(row[same], expected[same])


def test_other_settings_get_other_ids_and_stay_out_of_the_usual_rows(tmp_path):
    study, folder = tiny_study(tmp_path), tmp_path / "records"
    start = study.sgd("RGM", 3)
    for run in [study.sghmc(start), study.sghmc(start, lr=0.02), study.sghmc(start, samples=2)] * 2:
        with records.recording(folder):
            offer("metrics", study.evaluate([run]))
    everything = bs.recorded_results(folder, variants=True)
    assert everything["id"].nunique() == len(everything) == 3
    assert bs.recorded_results(folder)[["lr", "samples"]].to_numpy().tolist() == [[0.01, 4]]


def test_rows_of_both_formats_have_their_rate_and_prior():
    first = bs.recorded_results(FIXTURES / "records-1")
    assert first[["lr", "prior_precision"]].fillna(0).to_numpy().tolist() == [[0.01, 0], [0.01, 60]]
    second = bs.recorded_results(FIXTURES / "records-2", variants=True)
    assert second[["prior_precision", "variant"]].to_numpy().tolist() == [[20, "prior_precision=20, thin=2"]]
