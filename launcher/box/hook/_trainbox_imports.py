# Adjusts a few modules right after the job has imported them. sitecustomize.py runs this as the import
# begins.
import faulthandler
import os
import sys

TYPE_CHECKING = False  # the typing module is slow to import
if TYPE_CHECKING:
    from typing import Any, Callable


# PyTorch's handlers in a DataLoader worker replace faulthandler's. Enabled again after them, it runs first.
def keep_stacks_in_workers(module: "Any", crash_output: int) -> None:
    set_handlers = module._set_worker_signal_handlers

    def set_both() -> None:
        was_enabled = faulthandler.disable()  # type: ignore[func-returns-value]
        set_handlers()
        if was_enabled:
            try:
                faulthandler.enable(crash_output)
            except Exception:
                pass

    module._set_worker_signal_handlers = set_both


def adjust(name: str, module: "Any", report: "Callable[[], None]", crash_output: int) -> None:
    if name == "threading":
        # A thread that never ends keeps atexit's functions from running, but not these.
        module._register_atexit(report)
    elif name != "cv2":
        keep_stacks_in_workers(module, crash_output)
    elif int(os.environ["OPENCV_FOR_THREADS_NUM"]) > 0:
        # Builds on OpenMP or TBB ignore the variable.
        module.setNumThreads(int(os.environ["OPENCV_FOR_THREADS_NUM"]))


# Lets the other finders find the module, and has its loader tell us when it is done.
def main(watcher: "Any", request: "tuple[str, Any, Any]", report: "Callable[[], None]",
         crash_output: int) -> object:
    name = request[0]
    others = sys.meta_path[sys.meta_path.index(watcher) + 1:]
    specs = (finder.find_spec(*request) for finder in others if hasattr(finder, "find_spec"))
    spec: "Any" = next(filter(None, specs))
    loader = spec.loader
    load = loader.exec_module

    def exec_module(module: "Any") -> None:
        vars(loader).pop("exec_module", None)
        load(module)
        try:
            adjust(name, sys.modules[name], report, crash_output)
        except Exception:
            pass

    # Only a loader that serves this one module has its name.
    if loader.name == name:
        loader.exec_module = exec_module
    return spec
