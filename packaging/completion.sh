# shellcheck shell=bash
# Bash completion for coreward(8).

_coreward() {
  local current=${COMP_WORDS[COMP_CWORD]} word command='' pending='' subcommands='' forms='text json'
  local options='-h --help --version --config --kubelet-config --root -o --output'
  local candidates=()

  # An option's value may be spelled like a command. `pending` is the option that still waits for its value.
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    if [[ $pending ]]; then
      # Bash splits --option=value into three words.
      [[ $word == = ]] || pending=''
      continue
    fi
    case $word in
      --config | --kubelet-config | --root | -o | --output | --for | --from | --output-dir | --cgroup-version | \
        --to | --as | --ignore | --reserved | --isolated) pending=$word ;;
      -*) ;;
      *) [[ $command && $command != render ]] || command+=${command:+ }$word ;;
    esac
  done
  [[ $current != = ]] || current=''

  case $command in
    '')
      subcommands='init topology config plan status apply run revert migrate simulate doctor explain snapshot render'
      forms+=' prometheus'
      ;;
    init) options+=' --for --from --output-dir' ;;
    plan) options+=' --cgroup-version' ;;
    apply) options+=' --dry-run --force' ;;
    migrate) options+=' --to --dry-run --force' ;;
    simulate) options+=' --as' ;;
    doctor) options+=' --ignore' forms+=' prometheus' ;;
    render) options+=' --output-dir' subcommands='kubelet openshift systemd kernel-args' ;;
    'render kubelet') options+=' --output-dir --force' ;;
    'render systemd') options+=' --output-dir' ;;
    'render openshift') options+=' --output-dir --reserved' ;;
    'render kernel-args') options+=' --output-dir --isolated --no-domain' ;;
  esac

  case $pending in
    --config | --kubelet-config | --from) candidates=(-f) ;;
    --root | --output-dir) candidates=(-d) ;;
    -o | --output) candidates=(-W "$forms") ;;
    --for) candidates=(-W 'general low-latency') ;;
    --cgroup-version) candidates=(-W '1 2') ;;
    --to) candidates=(-W 'placement static') ;;
    --as) candidates=(-W 'coreward kubelet') ;;
    '')
      candidates=(-W "$options $subcommands")
      case $command in
        simulate | snapshot | 'render openshift') [[ $current == -* ]] || candidates=(-f) ;;
      esac
      ;;
    *) candidates=(-W '') ;;
  esac
  # Readline's own completion of files takes over for a name with quotes or variables, which compgen does not expand.
  [[ ${candidates[0]} == -W ]] || compopt -o filenames -o default 2>/dev/null
  mapfile -t COMPREPLY < <(compgen "${candidates[@]}" -- "$current")
}

complete -F _coreward coreward
