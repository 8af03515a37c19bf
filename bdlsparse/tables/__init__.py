"""The tool for tables: from a user's file to a posterior, its answers, and code that predicts without Python.

`reading/` reads the files, and `inputs/` turns their columns into a network's inputs. `model/` fits the
posterior, `prediction.py` answers for new rows, and `export/` writes C and ONNX. `commands.py` has the
commands `fit`, `predict` and `export`.
"""
