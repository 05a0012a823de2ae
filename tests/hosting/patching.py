"""Changes what Python offers to every process that a server starts."""


def patched_python(folder, source):
    """The variables under which each new interpreter first runs `source`."""
    (site := folder / "site").mkdir()
    (site / "sitecustomize.py").write_text(source)
    return {"PYTHONPATH": str(site)}
