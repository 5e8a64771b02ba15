project = "bnpsurv"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
default_role = "literal"
autodoc_typehints = "none"
myst_heading_anchors = 3
