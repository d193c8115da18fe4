# Completion of trainbox in fish.

# The flags that take a value.
set -g __trainbox_valued

function __trainbox_is
    contains -- (commandline -opc)[2] $argv 2>/dev/null; and test (count (commandline -opc)) -ge 2
end

# Prints the finished words of the job's command. Fails while flags may still come.
function __trainbox_job
    set -l words (commandline -opc)[3..]
    set -l valued $__trainbox_valued
    __trainbox_is init; and set valued -p -e -r
    while set -q words[1]
        if test "$words[1]" = --
            string escape -- $words[2..]
            return 0
        else if not string match -q -- '-*' $words[1]
            string escape -- $words
            return 0
        end
        contains -- $words[1] $valued; and set -e words[1]
        set -e words[1]
    end
    return 1
end

function __trainbox_complete_job
    set -l job (__trainbox_job)
    or not string match -q -- '-*' (commandline -ct)
    and complete -C "$job $(commandline -ct)"
end

function __trainbox_values
    set -l current (commandline -ct | string replace -r -- '^--[^=]*=' '')
    switch $argv[1]
        case files
            __fish_complete_path $current
        case folders
            __fish_complete_directories $current
        case users
            __fish_complete_users
        case variables
            set -xn
        case profiles
            set -l config $XDG_CONFIG_HOME
            test -n "$config"; or set config ~/.config
            for file in $config/trainbox/*.{yaml,yml}
                string replace -r '^.*/(.*)\.ya?ml$' '$1' -- $file
            end
            __fish_complete_path $current
    end
end

# The arguments are those of `ps`.
function __trainbox_names
    trainbox ps $argv 2>/dev/null | sed '1d; s/  .*//'
end

function __trainbox_flag
    complete -c trainbox -n '__trainbox_is run config; and not __trainbox_job >/dev/null' $argv
end

complete -c trainbox -f
complete -c trainbox -n 'not __trainbox_job >/dev/null' -l help -d 'Show the help'

set -l first 'test (count (commandline -opc)) = 1'
complete -c trainbox -n $first -l version -d 'Show the version'
complete -c trainbox -n $first -a run -d 'Run a job in a box'
complete -c trainbox -n $first -a init -d 'Be the init of a container and nothing more'
complete -c trainbox -n $first -a doctor -d 'Show what this machine allows'
complete -c trainbox -n $first -a config -d 'Show the settings that a run would use'
complete -c trainbox -n $first -a ps -d 'List your live boxes'
complete -c trainbox -n $first -a logs -d 'Show the output of a run'
complete -c trainbox -n $first -a exec -d 'Run a command inside a box'
complete -c trainbox -n $first -a stop -d 'End boxes'
complete -c trainbox -n $first -a dump -d 'Print where each process of a box is'
complete -c trainbox -n $first -a top -d 'Show where the time of a job goes'
complete -c trainbox -n $first -a report -d 'Show how runs ended'

set -l init '__trainbox_is init; and not __trainbox_job >/dev/null'
complete -c trainbox -n $init -s g -d 'Signal the process group'
complete -c trainbox -n $init -s w -d 'Report each orphan'
complete -c trainbox -n $init -s v -d 'Report what happens'
complete -c trainbox -n $init -s p -x -d 'Signal to receive when the parent dies'
complete -c trainbox -n $init -s e -x -d 'Status that counts as 0'
complete -c trainbox -n $init -s r -x -d 'Send one signal in place of another'

complete -c trainbox -n '__trainbox_is run config init' -a '(__trainbox_complete_job)'
complete -c trainbox -n '__trainbox_is doctor ps config dump top report' -l json -d 'Print JSON'
complete -c trainbox -n '__trainbox_is dump' -l all -d 'Show the frames of libraries too'
complete -c trainbox -n '__trainbox_is ps' -s a -l all -d 'List past runs too'
complete -c trainbox -n '__trainbox_is logs' -s f -l follow -d 'Keep printing until the run ends'
complete -c trainbox -n '__trainbox_is stop' -s t -l timeout -x -d 'Time before SIGKILL'
complete -c trainbox -n '__trainbox_is top' -l for -x -d 'Time to look'
complete -c trainbox -n '__trainbox_is top' -l folded -r -F -d 'Write the stacks for a flame graph'
complete -c trainbox -n '__trainbox_is stop dump top exec' -a '(__trainbox_names)'
complete -c trainbox -n '__trainbox_is logs report' -a '(__trainbox_names -a)'
complete -c trainbox -n '__trainbox_is report' -F
complete -c trainbox -n '__trainbox_is report' -l html -r -d 'Write one page with plots'

# @OPTIONS@
