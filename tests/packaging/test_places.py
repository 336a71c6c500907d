"""Where kernels are cached, and what loading one costs."""

import os
import subprocess
import sys

import pytest

KERNEL = """
from restrap.core.jit import kernel

@kernel
def double(x: int) -> int:
    return 2 * x

print(double(21))
"""


@pytest.mark.parametrize("shared", [False, True])
def test_they_are_cached_in_a_temporary_folder_that_is_the_users_alone(tmp_path, shared):
    (tmp_path / "module.py").write_text(KERNEL)
    (tmp_path / "__pycache__").touch()  # Not even root can make a folder where a file is.
    cache = tmp_path / f"restrap-kernels-{os.getuid()}"
    if shared:
        cache.mkdir()
        cache.chmod(0o777)
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], f"{os.devnull}/none")
    environment = os.environ | nowhere | {"TMPDIR": str(tmp_path)}
    command = [sys.executable, "-W", "error", tmp_path / "module.py"]
    assert subprocess.check_output(command, env=environment) == b"42\n"
    assert any(cache.rglob("*.nbi")) != shared


def test_a_cached_kernel_is_loaded_without_the_compiler(tmp_path):
    probe = "import sys; print('numba.np.arraymath' in sys.modules)"
    (tmp_path / "module.py").write_text(KERNEL + probe)
    command = [sys.executable, "-W", "error", tmp_path / "module.py"]
    assert [subprocess.check_output(command) for _ in range(2)] == [b"42\nTrue\n", b"42\nFalse\n"]
