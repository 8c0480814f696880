"""Inputs that tests with and without a cluster share."""

import io
import zipfile

# All that a shell, the kubelet or str.format might take for its own.
AWKWARD = "$HOME $(TRAININGJOB_NAME) $$ $$(PATH) `id` \\n \\ 'single' \"double\" {braces} größe 训练 😀\nEOM\n  \n$"


def package_index(name, version):
    """Returns the files, by path, of an index with one package, whose module has its VERSION.

    Its second module, NAME_extra, can be found only through a .pth file.
    """
    wheel, info = io.BytesIO(), f"{name}-{version}.dist-info"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr(f"{name}/__init__.py", f"VERSION = {version!r}\n")
        archive.writestr(f"{name}.pth", "elsewhere\n")
        archive.writestr(f"elsewhere/{name}_extra.py", "")
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", "")
    file = f"{name}-{version}-py3-none-any.whl"
    return {f"{name}/{file}": wheel.getvalue(), f"{name}/index.html": f'<a href="{file}">{file}</a>'.encode()}
