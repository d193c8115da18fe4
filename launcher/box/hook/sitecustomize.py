# Python imports this module as it starts, because trainbox puts its folder on PYTHONPATH. It starts the hook, and then
# makes way for the sitecustomize that Python would have found without it. Even Python 2 must be able to run this file.
import sys

folder = __file__.rpartition("/")[0]
try:
    if sys.version_info >= (3, 7):
        import _trainbox_hook
        _trainbox_hook.install()
except Exception:
    pass
sys.path[:] = [entry for entry in sys.path if entry != folder]

this_module = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError as error:
    if str(error).replace("'", "") != "No module named sitecustomize":
        raise
finally:
    # The import system expects to find a module of that name afterwards.
    sys.modules.setdefault("sitecustomize", this_module)
