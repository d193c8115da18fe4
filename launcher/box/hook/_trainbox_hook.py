# What --python-hook does in each Python of the job. This is compiled anew at every start, so it is short, and what is
# needed only after an exception is in _trainbox_report.py. Whatever fails here is passed over in silence.
import atexit
import faulthandler
import os
import stat
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

FOLDER = os.path.dirname(__file__)
crash_output = 2


def attempt(action: "Callable[..., object]", *arguments: object) -> None:
    try:
        action(*arguments)
    except Exception:
        pass


def open_pipe() -> int:
    return os.open(FOLDER + "/errors", os.O_WRONLY | os.O_NONBLOCK)


# Python keeps an uncaught exception in sys.last_value. Reading that at exit leaves sys.excepthook to the job.
def report() -> None:
    if hasattr(sys, "last_value") and not hasattr(sys, "ps1"):
        scope: "dict[str, Any]" = {}
        with open(FOLDER + "/_trainbox_report.py", "rb") as source:
            exec(source.read(), scope)
        scope["report"](sys.last_value, open_pipe)


# trainbox can read a crash's stack back from a file, but not from a pipe or a terminal. faulthandler writes to only one
# place, so there it writes to trainbox, which prints the stack.
def send_crashes_to_trainbox() -> None:
    global crash_output
    mode = os.fstat(2).st_mode
    if faulthandler.is_enabled() and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or os.isatty(2)):
        crash_output = open_pipe()
        faulthandler.enable(crash_output)


# PyTorch's handlers in a DataLoader worker replace faulthandler's. Enabled again after them, it runs first.
def keep_stacks_in_workers(module: "Any") -> None:
    set_handlers = module._set_worker_signal_handlers

    def set_both() -> None:
        was_enabled = faulthandler.is_enabled()
        faulthandler.disable()
        set_handlers()
        if was_enabled:
            attempt(faulthandler.enable, crash_output)

    module._set_worker_signal_handlers = set_both


# Builds on OpenMP or TBB ignore the variable. In it, 0 means "not set".
def size_opencv_pool(module: "Any") -> None:
    threads = int(os.environ["OPENCV_FOR_THREADS_NUM"])
    if threads > 0:
        module.setNumThreads(threads)


AFTER_IMPORT: "dict[str, Callable[[Any], object]]" = {
    # A thread that never ends keeps atexit's functions from running, but not these.
    "threading": lambda module: module._register_atexit(attempt, report),
    "torch.utils.data._utils.signal_handling": keep_stacks_in_workers,
    "cv2": size_opencv_pool,
}


# Finds nothing itself. It lets the other finders find those modules, and has their loader tell it when it is done.
class ImportWatcher:
    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name not in AFTER_IMPORT:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1:]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec:
                attempt(self.watch, name, spec.loader)
                return spec
        return None

    # Only a loader that serves this one module has its name.
    def watch(self, name: str, loader: "Any") -> None:
        def exec_module(module: "Any") -> None:
            del loader.exec_module
            loader.exec_module(module)
            attempt(AFTER_IMPORT[name], sys.modules.get(name))

        if loader.name == name:
            loader.exec_module = exec_module


def install() -> None:
    atexit.register(attempt, report)
    attempt(send_crashes_to_trainbox)
    attempt(lambda: getattr(sys.stdout, "reconfigure")(line_buffering=True))
    sys.meta_path.insert(0, ImportWatcher())
    for name, action in AFTER_IMPORT.items():
        if name in sys.modules:
            attempt(action, sys.modules[name])
