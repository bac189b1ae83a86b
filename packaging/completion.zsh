#compdef coreward
# Zsh completion for coreward(8).

local word command pending forms='text json'
local -a specs subcommands

# An option's value may be spelled like a command. `pending` is the option that still waits for its value.
for word in "${(@)words[2,CURRENT-1]}"; do
  if [[ -n $pending ]]; then
    pending=''
    continue
  fi
  case $word in
    --config | --kubelet-config | --root | -o | --output | --for | --from | --output-dir | --cgroup-version | \
      --to | --as | --ignore | --reserved | --isolated) pending=$word ;;
    -*) ;;
    *) [[ -n $command && $command != render ]] || command+=${command:+ }$word ;;
  esac
done

case $command in
  '')
    forms+=' prometheus'
    subcommands=(
      'init:print a TOML for this node'
      'topology:map the sockets, NUMA nodes, caches and cores'
      'config:show each setting and where it came from'
      'plan:show the pools and the values of each cgroup'
      'status:compare the cgroups with the plan'
      'apply:enforce the plan once'
      'run:apply the plan, and keep it so'
      'revert:leave the node as the kubelet alone would have it'
      'migrate:move from the static policy to placement, or back'
      'simulate:show which CPUs the pods in manifests would get'
      'doctor:find faults, each with its evidence and a fix'
      'explain:show why a process or a pod runs where it does'
      'snapshot:save what the read-only commands read'
      'render:print the configuration of a neighbour'
    )
    ;;
  init)
    specs=(
      '--for=[what the node is for]:purpose:(general low-latency)'
      '--from=[convert TuneD variables or a PerformanceProfile]:file:_files'
      '--output-dir=[write coreward.toml into this folder]:folder:_path_files -/'
    )
    ;;
  plan) specs=('--cgroup-version=[plan for this version of cgroups]:version:(1 2)') ;;
  apply)
    specs=(
      '--dry-run[print what would change, and write nothing]'
      '--force[lower a limit even below what is in use]'
    )
    ;;
  migrate)
    specs=(
      '--to=[who is to pin containers afterwards]:policy:(placement static)'
      '--dry-run[check, list the steps, and change nothing]'
      '--force[go ahead in spite of the blockers that concern workloads]'
    )
    ;;
  simulate) specs=('--as=[who places the pods]:placer:(coreward kubelet)' '*:manifest:_files') ;;
  doctor)
    forms+=' prometheus'
    specs=('*--ignore=[leave these findings out of the exit status]:ids, separated by commas: ')
    ;;
  explain) specs=('2:process id, NAMESPACE/POD or cpuN: ') ;;
  snapshot) specs=('2:archive:_files') ;;
  render)
    subcommands=(
      'kubelet:the drop-in for the kubelet'
      'openshift:the MachineConfigs for workload partitioning'
      'systemd:the kube-reserved slice and its drop-ins'
      'kernel-args:the boot arguments that isolate CPUs'
    )
    ;;
  'render kubelet')
    specs=('--force[render it even if a running pod would be rejected]')
    ;;
  'render openshift')
    specs=('--reserved=[also pin the management workload to these CPUs]:CPU list: ' '3:Infrastructure:_files')
    ;;
  'render kernel-args')
    specs=('--isolated=[the CPUs to isolate]:CPU list: ' '--no-domain[leave load balancing on]' '3::CPU list: ')
    ;;
esac
[[ $command != render* ]] || specs+=('--output-dir=[write the files into this folder]:folder:_path_files -/')

# _arguments counts the words of the command as operands.
local -a typed=(${=command})
local -i position
for ((position = 1; position <= $#typed; position++)); do
  specs+=("${position}:command: ")
done
((!$#subcommands)) || specs+=("${position}:command:{_describe command subcommands}")

_arguments $specs \
  '(-h --help)'{-h,--help}'[print the usage]' \
  '--version[print the version]' \
  '--config=[a TOML file or a folder, in place of /etc/coreward]:file or folder:_files' \
  '--kubelet-config=[the configuration or the flags of the kubelet]:file:_files' \
  '--root=[read a capture of a node in place of this machine]:folder:_path_files -/' \
  '(-o --output)'{-o+,--output=}"[how to print the result]:form:($forms)"
