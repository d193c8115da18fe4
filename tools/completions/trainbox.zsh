#compdef trainbox

# Usage: _trainbox_value SOURCE WORD...
_trainbox_value() {
    local source=$1 result=1
    local -a names=("${@[2,-1]}")
    [[ $source != profiles ]] || names+=(${XDG_CONFIG_HOME:-$HOME/.config}/trainbox/*.(yaml|yml)(N:t:r))
    compadd -- ${names:#*=} && result=0
    compadd -S '' -- ${(M)names:#*=} && result=0
    case $source in
    files) compset -P '*:'; _files && result=0 ;;
    folders) _files -/ && result=0 ;;
    users) _users && result=0 ;;
    variables) _parameters -g '*export*' && result=0 ;;
    profiles) _files -g '*.(yaml|yml)' && result=0 ;;
    esac
    return result
}

# The arguments are those of `ps`.
_trainbox_names() {
    local -a names=(${(f)"$(trainbox ps $@ 2>/dev/null | sed '1d; s/  .*//')"})
    compadd -a names
}

local -a flags=(
    # @OPTIONS@
)
local -a subcommands=(
    'run:Run a job in a box'
    'init:Be the init of a container and nothing more'
    'doctor:Show what this machine allows'
    'config:Show the settings that a run would use'
    'ps:List your live boxes'
    'logs:Show the output of a run'
    'exec:Run a command inside a box'
    'stop:End boxes'
    'dump:Print where each process of a box is'
    'top:Show where the time of a job goes'
    'report:Show how runs ended'
)
local help='--help[Show the help]' json='--json[Print JSON]'
local -a job=('(-):command: _command_names -e' '*::argument: _normal')

if ((CURRENT == 2)); then
    _describe command subcommands || compadd -- --help --version
    return
fi
shift words
((CURRENT--))
case $words[1] in
run) _arguments -S $help $flags $job ;;
config) _arguments -S $help $json $flags $job ;;
init)
    _arguments -S $help '-g[Signal the process group]' '-w[Report each orphan]' '-v[Report what happens]' \
        '-p+[Signal to receive when the parent dies]:signal:_signals' '*-e+[Status that counts as 0]:status: ' \
        '*-r+[Send one signal in place of another]:S\:R: ' $job
    ;;
doctor) _arguments $help $json ;;
ps) _arguments $help $json {-a,--all}'[List past runs too]' ;;
logs) _arguments $help {-f,--follow}'[Keep printing until the run ends]' ':run:{_trainbox_names -a}' ;;
exec) _arguments -S $help ':box:{_trainbox_names}' ':command: _command_names -e' '*:argument:_files' ;;
stop) _arguments $help {-t,--timeout}'[Time before SIGKILL]:duration: ' '*:box:{_trainbox_names}' ;;
dump) _arguments $help $json '--all[Show the frames of libraries too]' ':box:{_trainbox_names}' ;;
top)
    _arguments $help $json '--for[Time to look]:duration: ' '--folded[Write the stacks for a flame graph]:file:_files' \
        ':box:{_trainbox_names}'
    ;;
report) _arguments $help $json '--html[Write one page with plots]:page:_files' '*:run:{_trainbox_names -a; _files}' ;;
esac
