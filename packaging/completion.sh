# shellcheck shell=bash
# Bash completion for coreward(8).

_coreward() {
  local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} word command=''
  local commands='topology config plan status apply run revert migrate simulate doctor explain snapshot render'
  local options='-h --help --version --config --kubelet-config --root -o --output'
  local candidates=()

  # Bash splits --option=value into three words.
  if [[ $current == = ]]; then
    current=''
  elif [[ $previous == = ]]; then
    previous=${COMP_WORDS[COMP_CWORD - 2]}
  fi

  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    case $command in
      '') [[ " $commands " != *" $word "* ]] || command=$word ;;
      render) [[ ' kubelet openshift systemd kernel-args ' != *" $word "* ]] || command=$word ;;
    esac
  done
  case $command in
    '') options+=" $commands" ;;
    plan) options+=' --cgroup-version' ;;
    apply) options+=' --dry-run --force' ;;
    migrate) options+=' --to --dry-run --force' ;;
    simulate) options+=' --as' ;;
    render) options+=' --output-dir kubelet openshift systemd kernel-args' ;;
    kubelet | systemd) options+=' --output-dir' ;;
    openshift) options+=' --output-dir --reserved' ;;
    kernel-args) options+=' --output-dir --isolated' ;;
  esac

  case $previous in
    --config | --kubelet-config) candidates=(-f) ;;
    --root | --output-dir) candidates=(-d) ;;
    -o | --output) candidates=(-W 'text json') ;;
    --cgroup-version) candidates=(-W '1 2') ;;
    --to) candidates=(-W 'placement static') ;;
    --as) candidates=(-W 'coreward kubelet') ;;
    *) candidates=(-W "$options") ;;
  esac
  [[ ${candidates[0]} == -W ]] || compopt -o filenames 2>/dev/null
  mapfile -t COMPREPLY < <(compgen "${candidates[@]}" -- "$current")
}

# Where no word fits, an operand is a file.
complete -o default -F _coreward coreward
