"""Settings for building the manual: ``sphinx-build docs build/manual``."""

project = "batten"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
default_role = "literal"
myst_heading_anchors = 3
autodoc_default_options = {
    "members": True,
    "inherited-members": "tuple,dict,UserWarning,ValueError,BaseEstimator,TransformerMixin",
}
autodoc_typehints = "none"
napoleon_use_ivar = True
suppress_warnings = ["ref.ref"]  # inherited docstrings point into scikit-learn's manual
