"""Running a transformers model on weights that the library reads: for calibration, and for evaluation.

docs/calibrated.md describes how the parts fit together.
"""

try:
    import greenlet  # noqa: F401
    import torch  # noqa: F401
    import transformers  # noqa: F401
except ImportError as error:
    raise ImportError(f"running a model needs {error.name}: pip install 'clquant[transformers]'") from error
