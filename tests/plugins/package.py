"""A package of plugins as pip leaves it, written without pip."""


def write_package(folder, module, source, *names):
    """Each of `names` is an attribute of the module, and gets an entry point."""
    (folder / f"{module}.py").write_text(source)
    info = folder / f"{module}-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 1\n")
    lines = "".join(f"{name} = {module}:{name}\n" for name in names)
    (info / "entry_points.txt").write_text(f"[tenure.plugins]\n{lines}")
