# Tells trainbox and torchrun of an uncaught exception. sitecustomize.py runs this as the process exits,
# perhaps twice.
import os
import sys
import time

PIPE_BUF = 4096
LONGEST_LINE = 2000


def label() -> str:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return f"[pid{os.getpid()}]: [rank{distributed.get_rank()}]: "
    names = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "LOCAL_RANK")
    ranks = [os.environ[name] for name in names if os.environ.get(name, "").isdigit()]
    return f"[pid{os.getpid()}]: " + (f"[rank{ranks[0]}]: " if ranks else "")


# Writes of whole lines, up to PIPE_BUF at a time, cannot be mixed with those of other processes.
def send(text: str, pipe: int) -> None:
    prefix = label().encode()
    chunk = b""
    for line in text.encode(errors="backslashreplace").splitlines():
        if len(chunk) + len(prefix) + min(len(line), LONGEST_LINE) >= PIPE_BUF:
            os.write(pipe, chunk)
            chunk = b""
        chunk += prefix + line[:LONGEST_LINE] + b"\n"
    os.write(pipe, chunk)


# torchrun shows this file in its summary. One that is already there is from the job's own @record.
# torchrun dies of a file that a kill or a full disk has cut short, so it gets its name only once it is whole.
def fill_error_file(error: BaseException, text: str) -> None:
    import json
    message = f"{type(error).__name__}: {error}"
    details = {"py_callstack": text, "timestamp": str(int(time.time()))}
    path = os.environ["TORCHELASTIC_ERROR_FILE"]
    if os.path.lexists(path):
        return
    file = open(f"{path}.{os.getpid()}", "x")
    try:
        with file:
            json.dump({"message": {"message": message, "extraInfo": details}}, file)
        os.rename(file.name, path)
    except Exception:
        os.unlink(file.name)


# A rank's children inherit the variable, but the rank may survive their errors. A shell or trainbox in
# between is fine.
def is_child_of_python_rank() -> bool:
    parent = f"/proc/{os.getppid()}"
    try:
        with open(f"{parent}/environ", "rb") as variables:
            has_variable = b"TORCHELASTIC_ERROR_FILE=" in variables.read()
        return has_variable and os.path.basename(os.readlink(f"{parent}/exe")).startswith("python")
    except OSError:
        return False


# pytest, tkinter and C code also set sys.last_value, and carry on. An exception that ended the program has
# come all the way up to its first frame, unless the program could not be compiled.
def ended_program(error: BaseException) -> bool:
    if not error.__traceback__:
        return isinstance(error, SyntaxError)
    frame = error.__traceback__.tb_frame
    return not frame.f_back and frame.f_code.co_name in ("<module>", "_run_module_as_main")


def tell(error: BaseException, pipe_path: str) -> None:
    import traceback
    text = "".join(traceback.format_exception(type(error), error, error.__traceback__))
    try:
        pipe = os.open(pipe_path, os.O_WRONLY | os.O_NONBLOCK)
        try:
            send(text, pipe)
        finally:
            os.close(pipe)
    finally:
        if os.environ.get("TORCHELASTIC_ERROR_FILE") and not is_child_of_python_rank():
            fill_error_file(error, text)


# The job's folder comes first on sys.path. A script there such as tokenize.py must not run in place of the
# module that we import.
def main(error: BaseException, pipe_path: str) -> None:
    if ended_program(error):
        standard_library = os.path.dirname(os.__file__)
        sys.path.insert(0, standard_library)
        try:
            tell(error, pipe_path)
        finally:
            sys.path.remove(standard_library)
