#!/usr/bin/env bash
# Completion of trainbox in bash. It needs no other completion package.

# Names come from users and their files, so they are compared as text and never expanded as `compgen -W` would.
_trainbox_offer() {
    local word
    while IFS= read -r word; do
        [[ -n $word && $word == "$current"* ]] || continue
        [[ $word != *= ]] || compopt -o nospace
        [[ $word == *= ]] || printf -v word %q "$word"
        COMPREPLY+=("$word")
    done
}

_trainbox_words() {
    _trainbox_offer < <(printf '%s\n' "$@")
}

_trainbox_paths() {
    compopt -o filenames
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "$1" -- "$current")
}

# The argument is "SOURCE WORD...".
_trainbox_value() {
    local offers file
    read -ra offers <<<"$1"
    # Readline replaces only what follows the last = or :.
    [[ $current != *=* ]] || return 0
    current=${current##*:}
    _trainbox_words "${offers[@]:1}"
    case ${offers[0]} in
    files) _trainbox_paths -f ;;
    folders) _trainbox_paths -d ;;
    users) _trainbox_offer < <(compgen -u) ;;
    variables) _trainbox_offer < <(compgen -e) ;;
    profiles)
        for file in "${XDG_CONFIG_HOME:-$HOME/.config}"/trainbox/*.y*ml; do
            [[ -e $file ]] && file=${file##*/} && _trainbox_words "${file%.*}"
        done
        _trainbox_paths -f
        ;;
    esac
}

# Usage: _trainbox_runs -a|'' FLAG...
# The command's flags after a dash, and else the names that `ps` shows.
_trainbox_runs() {
    if [[ $current == -* ]]; then
        _trainbox_words "${@:2}" --help
    else
        _trainbox_offer < <(trainbox ps ${1:+"$1"} 2>/dev/null | sed '1d; s/  .*//')
    fi
}

# Flags, and after them the job's command. They start at the word of that index.
_trainbox_job() {
    local at=$1 last=$((${#words[@]} - 1))
    while ((at < last)) && [[ ${words[at]} == -* && ${words[at]} != -- ]]; do
        if [[ -z ${flags[${words[at]}]-} ]]; then
            ((at += 1))
        elif ((at + 1 == last)); then
            _trainbox_value "${flags[${words[at]}]}"
            return
        else
            ((at += 2))
        fi
    done
    if ((at == last)) && [[ $current == --*=* ]]; then
        current=${current#*=}
        _trainbox_value "${flags[${words[last]%%=*}]:-nothing}"
    elif ((at == last)) && [[ $current == -* ]]; then
        _trainbox_words "${!flags[@]}" --help
    elif ((at == last)) || [[ $((at + 1)) == "$last" && ${words[at]} == -- ]]; then
        _trainbox_paths -c
    else
        compopt -o default
    fi
}

_trainbox() {
    local line=${COMP_LINE:0:COMP_POINT} words current
    local -A flags=(
        # @OPTIONS@
    )
    # COMP_WORDS is also split at = and :, which values are full of. Without -r, "\ " stays inside its word.
    # shellcheck disable=SC2162
    read -a words <<<"$line"
    [[ $line != *[^\\]' ' ]] || words+=('')
    current=${words[-1]}
    COMPREPLY=()
    if ((${#words[@]} == 2)); then
        _trainbox_words run init doctor config ps logs exec stop dump top report --help --version
        return
    fi
    case ${words[1]} in
    run) _trainbox_job 2 ;;
    config) flags[--json]='' && _trainbox_job 2 ;;
    init) flags=([-g]='' [-w]='' [-v]='' [-p]=nothing [-e]=nothing [-r]=nothing) && _trainbox_job 2 ;;
    doctor) _trainbox_words --json --help ;;
    ps) _trainbox_words --all --json --help ;;
    logs) _trainbox_runs -a --follow ;;
    exec) if ((${#words[@]} == 3)); then _trainbox_runs ''; else flags=() && _trainbox_job 3; fi ;;
    stop) _trainbox_runs '' --timeout ;;
    dump) _trainbox_runs '' --all --json ;;
    top) if [[ ${words[-2]} == --folded ]]; then _trainbox_paths -f; else _trainbox_runs '' --for --json --folded; fi ;;
    report) _trainbox_runs -a --html --json; _trainbox_paths -f ;;
    esac
}

complete -F _trainbox trainbox
