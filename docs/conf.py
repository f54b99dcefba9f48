"""Sphinx settings for `make docs`."""

project = "fastforest"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_title = project
html_show_copyright = False

# Links to headings are written as on GitHub, so that the pages also work unbuilt.
myst_heading_anchors = 3

# autodoc imports the package, so it sees the parameters that are added to docstrings at import.
autodoc_default_options = {"members": True, "inherited-members": True}
autodoc_typehints = "none"
default_role = "literal"
# The default style misreads entries such as "classes_, n_classes_".
napoleon_custom_sections = [("Attributes", "params_style")]
# Types are prose, such as "estimator", which must not become links to attributes of that name.
napoleon_use_param = napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"


def skip_scikit_learn(app, what, name, member, skip, options):
    """Leave out the methods that scikit-learn adds, whose docstrings link into its own manual."""
    return (getattr(member, "__module__", None) or "").startswith("sklearn.") or None


def setup(app):
    """Register the hook."""
    app.connect("autodoc-skip-member", skip_scikit_learn)
