# What --python-hook does in each Python of the job. Python imports this as it starts, because trainbox puts
# the folder on PYTHONPATH. It is compiled anew each time, so whatever can wait is in the other two files.
# Even Python 2 must be able to read it, which is why the types are in comments.
import os
import sys

FOLDER = os.path.dirname(__file__)
crash_output = 2


# Calls the function `main` of one of those files. Whatever fails there is passed over in silence.
# The code gets the import system's file name, so that Python leaves its frames out of the traceback of a
# failed import, and they never pass for the user's.
def run(name, *arguments):  # type: (str, *object) -> object
    scope = {}  # type: dict[str, object]
    try:
        with open(FOLDER + name, "rb") as source:
            exec(compile(source.read(), "<frozen importlib._bootstrap>", "exec"), scope)
        return scope["main"](*arguments)  # type: ignore[operator]
    except Exception:
        return None


# Python keeps an uncaught exception in sys.last_value. Reading that at exit leaves sys.excepthook to the job.
def report():  # type: () -> None
    if hasattr(sys, "last_value") and not hasattr(sys, "ps1"):
        run("/_trainbox_exceptions.py", sys.last_value, FOLDER + "/errors")


# faulthandler writes to only one place. So where trainbox cannot read its own stderr back, a crash's stack
# goes to trainbox, which prints it. A Python whose stderr the job has sent elsewhere keeps its stack there.
# The descriptor gets a high number: a job may close all it has, and the stack must not land in its next file.
def open_crash_output():  # type: () -> int
    high = 1000
    stderr = os.fstat(2)
    if os.readlink(FOLDER + "/stderr") != "%d:%d" % (stderr.st_dev, stderr.st_ino):
        return 2
    if os.path.lexists("/proc/self/fd/%d" % high):
        return 2
    pipe = os.open(FOLDER + "/errors", os.O_WRONLY | os.O_NONBLOCK)
    try:
        return os.dup2(pipe, high, False)
    finally:
        os.close(pipe)


class ImportWatcher:
    def find_spec(self, name, path=None, target=None):  # type: (str, object, object) -> object
        if name in ("threading", "cv2", "torch.utils.data._utils.signal_handling"):
            return run("/_trainbox_imports.py", self, (name, path, target), report, crash_output)
        return None


try:
    if sys.version_info >= (3, 7):
        import atexit
        import faulthandler
        atexit.register(report)
        sys.meta_path.insert(0, ImportWatcher())  # type: ignore[arg-type]
        crash_output = open_crash_output() if faulthandler.is_enabled() else 2
        if crash_output != 2:
            faulthandler.enable(crash_output)
except Exception:
    pass
try:
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[attr-defined]
    # In case a .pth file has imported it already: see _trainbox_imports.py.
    sys.modules["threading"]._register_atexit(report)
except Exception:
    pass

# Makes way for the sitecustomize that Python would have found without this one. If there is none, Python gets
# the ImportError that it expects. Python 2 would clear this module's variables with its last reference.
sys.path[:] = [entry for entry in sys.path if entry != FOLDER]
this_module = sys.modules.pop("sitecustomize")
__import__("sitecustomize")
