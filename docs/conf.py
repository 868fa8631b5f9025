"""Sphinx settings. The build reads nothing from the network."""

import astrosplit

project = "astrosplit"
copyright = "The astrosplit developers"
release = astrosplit.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc"]
html_theme = "furo"
html_static_path = html_css_files = ["wrap.css"]
myst_heading_anchors = 3
smartquotes = False  # 1" is an arcsecond
default_role = "py:obj"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"
