# shellcheck shell=bash
# Bash completion for coreward(8).

_coreward() {
  local current=${COMP_WORDS[COMP_CWORD]} word command=coreward pending='' candidates=()
  local -A offers has_commands takes_files values
  # BEGIN generated tables
  local with_values='--as --cgroup-version --config --for --from --ignore --isolated --kubelet-config --output --output-dir --reserved --root --to -o'
  offers[coreward]='-h --help --version --config --kubelet-config --root -o --output setup init topology config plan status usage apply run revert migrate simulate doctor explain snapshot render'
  has_commands[coreward]=yes
  offers['coreward setup']='-h --help --version --config --kubelet-config --root -o --output --for --from --dry-run --force --undo'
  offers['coreward init']='-h --help --version --config --kubelet-config --root -o --output --for --from --output-dir'
  offers['coreward topology']='-h --help --version --config --kubelet-config --root -o --output'
  offers['coreward config']='-h --help --version --config --kubelet-config --root -o --output'
  offers['coreward plan']='-h --help --version --config --kubelet-config --root -o --output --cgroup-version'
  offers['coreward status']='-h --help --version --config --kubelet-config --root -o --output'
  offers['coreward usage']='-h --help --version --config --kubelet-config --root -o --output'
  offers['coreward apply']='-h --help --version --config --kubelet-config --root -o --output --dry-run --force'
  offers['coreward run']='-h --help --version --config --kubelet-config --root -o --output'
  offers['coreward revert']='-h --help --version --config --kubelet-config --root -o --output'
  offers['coreward migrate']='-h --help --version --config --kubelet-config --root -o --output --to --dry-run --force'
  offers['coreward simulate']='-h --help --version --config --kubelet-config --root -o --output --as'
  takes_files['coreward simulate']=yes
  offers['coreward doctor']='-h --help --version --config --kubelet-config --root -o --output --ignore'
  offers['coreward explain']='-h --help --version --config --kubelet-config --root -o --output --for'
  offers['coreward snapshot']='-h --help --version --config --kubelet-config --root -o --output'
  takes_files['coreward snapshot']=yes
  offers['coreward render']='-h --help --version --config --kubelet-config --root -o --output --output-dir kubelet openshift systemd kernel-args'
  has_commands['coreward render']=yes
  offers['coreward render kubelet']='-h --help --version --config --kubelet-config --root -o --output --output-dir --force'
  offers['coreward render openshift']='-h --help --version --config --kubelet-config --root -o --output --output-dir --reserved'
  takes_files['coreward render openshift']=yes
  offers['coreward render systemd']='-h --help --version --config --kubelet-config --root -o --output --output-dir'
  offers['coreward render kernel-args']='-h --help --version --config --kubelet-config --root -o --output --output-dir --isolated --no-domain'
  values[--config]=-f
  values[--kubelet-config]=-f
  values[--root]=-d
  values[-o]='text json'
  values[--output]='text json'
  values[--for]='general low-latency'
  values[--from]=-f
  values[--output-dir]=-d
  values[--cgroup-version]='1 2'
  values[--to]='placement static'
  values[--as]='coreward kubelet'
  values['coreward doctor -o']='text json prometheus'
  values['coreward doctor --output']='text json prometheus'
  values['coreward explain --for']=''
  values['coreward -o']='text json prometheus'
  values['coreward --output']='text json prometheus'
  # END generated tables

  # An option's value may be spelled like a command. `pending` is the option that still waits for its value.
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    if [[ $pending ]]; then
      # Bash splits --option=value into three words.
      [[ $word == = ]] || pending=''
    elif [[ " $with_values " == *" $word "* ]]; then
      pending=$word
    elif [[ $word != -* && ${has_commands[$command]-} ]]; then
      command+=" $word"
    fi
  done
  [[ $current != = ]] || current=''

  if [[ $pending ]]; then
    word=${values["$command $pending"]-${values[$pending]-}}
    [[ $word == -[fd] ]] && candidates=("$word") || candidates=(-W "$word")
  elif [[ ${takes_files[$command]-} && $current != -* ]]; then
    candidates=(-f)
  else
    candidates=(-W "${offers[$command]-}")
  fi
  # Readline's own completion of files takes over for a name with quotes or variables, which compgen does not expand.
  [[ ${candidates[0]} == -W ]] || compopt -o filenames -o default 2>/dev/null
  mapfile -t COMPREPLY < <(compgen "${candidates[@]}" -- "$current")
}

complete -F _coreward coreward
