"""Takes from this process, for good, everything but computing and its own folder."""

import ctypes
import errno
import fcntl
import os
import resource
import signal
import sys
import termios
from contextlib import suppress
from pathlib import Path

from landlock import FSAccess, Ruleset  # type: ignore[import-untyped]
from seccompy import Action, ArgCmp, CmpOp, Filter

_SHARED_DATA = ("/etc/ld.so.cache", "/dev/urandom", "/usr/share/fonts", "/usr/share/zoneinfo")
_OPEN_FILES = 128
_SET_PARENT_DEATH_SIGNAL = 1
_CAPABILITY_VERSION = 0x20080522
_CLONE_THREAD = 0x10000
_MAP_SHARED = 1
_HARMLESS_CALLS = """
    read readv pread64 write writev pwrite64 lseek close dup dup2 dup3 ftruncate fsync fdatasync
    stat lstat fstat newfstatat statx access faccessat faccessat2 readlink readlinkat getdents64
    getcwd chdir mkdir mkdirat unlink unlinkat rename renameat renameat2
    brk munmap mremap mprotect madvise futex set_robust_list rseq sched_yield sched_getaffinity
    rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack restart_syscall alarm setitimer pause
    poll ppoll select pselect6 nanosleep clock_nanosleep clock_gettime clock_getres gettimeofday
    time times getrusage getrandom uname sysinfo getrlimit getpid getppid gettid
    getuid geteuid getgid getegid exit exit_group
"""
_HARMLESS_FCNTLS = (
    fcntl.F_DUPFD, fcntl.F_DUPFD_CLOEXEC, fcntl.F_GETFD, fcntl.F_SETFD, fcntl.F_GETFL,
    fcntl.F_SETFL,
)  # fmt: skip


def confine(parent: int, memory_bytes: int, file_bytes: int) -> None:
    """Raises unless every restriction is in force. Call it before any thread starts."""
    _call("prctl", _SET_PARENT_DEATH_SIGNAL, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != parent:
        raise ProcessLookupError("the parent has ended")
    for kind, most in (
        (resource.RLIMIT_AS, memory_bytes),
        (resource.RLIMIT_FSIZE, file_bytes),
        (resource.RLIMIT_NOFILE, _OPEN_FILES),
        (resource.RLIMIT_CORE, 0),
    ):
        inherited = resource.getrlimit(kind)[1]
        limit = most if inherited == resource.RLIM_INFINITY else min(most, inherited)
        resource.setrlimit(kind, (limit, limit))
    _restrict_files()
    _call("capset", (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)())
    _restrict_system_calls()


def _call(function: str, *arguments: object) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(ctypes.get_errno(), f"{function} failed")


def _restrict_files() -> None:
    """The folder takes only regular files: no links, pipes, devices or folders."""
    read = FSAccess.READ_FILE | FSAccess.READ_DIR
    write = FSAccess.WRITE_FILE | (FSAccess.TRUNCATE & FSAccess.all())
    rules = Ruleset()
    rules.allow(".", rules=read | write | FSAccess.MAKE_REG | FSAccess.REMOVE_FILE)
    rules.allow(os.devnull, rules=FSAccess.READ_FILE | write)
    for path in {*map(Path, [*sys.path, *_SHARED_DATA]), *_native_folders(), Path(__file__).parent}:
        if path.exists():
            rules.allow(path, rules=read if path.is_dir() else FSAccess.READ_FILE)
    rules.apply()


def _native_folders() -> set[Path]:
    """Where this system keeps shared libraries, judged by those that are already loaded."""
    mappings = Path("/proc/self/maps").read_text().splitlines()
    files = (Path(line.split(maxsplit=5)[-1]) for line in mappings)
    return {file.parent for file in files if file.is_absolute() and ".so" in file.suffixes}


def _restrict_system_calls() -> None:
    """Whatever is not named here is refused. For each call, the first rule that fits decides."""
    calls = Filter(default=Action.ERRNO | errno.EPERM)
    for name in _HARMLESS_CALLS.split():
        with suppress(ValueError):  # Newer architectures lack the older calls.
            calls.allow(name)
    for name, flags in (("openat", 2), ("open", 1)):
        with suppress(ValueError):
            # Before Linux 6.2, Landlock lets a file be truncated by opening it without writing.
            for mode in (os.O_RDONLY, os.O_ACCMODE):
                truncates = _bits(flags, os.O_TRUNC | mode, among=os.O_TRUNC | os.O_ACCMODE)
                calls.errno(name, errno.EACCES, args=[truncates])
            calls.allow(name)
    calls.allow("mmap", args=[_bits(3, 0, among=_MAP_SHARED)])  # Writes must be countable.
    calls.allow("clone", args=[_bits(0, _CLONE_THREAD, among=_CLONE_THREAD)])
    calls.errno("clone3", errno.ENOSYS)  # Its flags cannot be checked; libc falls back to clone.
    calls.allow("kill", args={0: os.getpid()})
    calls.allow("tgkill", args={0: os.getpid()})
    calls.allow("prlimit64", args={0: 0, 2: 0})
    for command in _HARMLESS_FCNTLS:
        calls.allow("fcntl", args={1: command})
    calls.allow("ioctl", args={1: termios.FIOCLEX})
    calls.errno("ioctl", errno.ENOTTY)
    calls.load()


def _bits(argument: int, value: int, among: int) -> ArgCmp:
    return ArgCmp(argument, CmpOp.MASKED_EQ, value, mask=among)
