#compdef coreward
# Zsh completion for coreward(8).

local word command pending
local -a specs subcommands
# BEGIN generated tables
local -a with_values=(--as --cgroup-version --config --for --from --ignore --isolated --kubelet-config --output --output-dir --reserved --root --to -o)
local -a with_commands=('' render)
local -a common_specs=(
  '(-h --help)-h[Print this help message and exit]'
  '(-h --help)--help[Print this help message and exit]'
  '--version[Display program version information and exit]'
  '--config=[Our TOML, or a folder of them, in place of /etc/coreward]:file:_files'
  '--kubelet-config=[The kubelet'"'"'s configuration or flags]:file:_files'
  '--root=[Read a capture of a node in place of this machine]:dir:_path_files -/'
)
# END generated tables

# An option's value may be spelled like a command. `pending` is the option that still waits for its value.
for word in "${(@)words[2,CURRENT-1]}"; do
  if [[ -n $pending ]]; then
    pending=''
  elif ((${with_values[(Ie)$word]})); then
    pending=$word
  elif [[ $word != -* ]] && { [[ -z $command ]] || ((${with_commands[(Ie)$command]})) }; then
    command+=${command:+ }$word
  fi
done

case $command in
  # BEGIN generated commands
  '')
    specs=(
      '(-o --output)-o+[How to print the result; prometheus is for doctor]:text:(text json prometheus)'
      '(-o --output)--output=[How to print the result; prometheus is for doctor]:text:(text json prometheus)'
    )
    subcommands=(
      'setup:Take a node in use to its settings, as one transaction'
      'init:Print a TOML for this node, with the reason for each value'
      'topology:Map the sockets, NUMA nodes, caches and cores, marked by pool'
      'config:Show each setting and where it came from'
      'plan:Show the pools, and each cgroup'"'"'s values with their arithmetic'
      'status:Compare the cgroups with the plan'
      'usage:Show what the host and the pods use, and how much to reserve'
      'apply:Enforce the plan once, and print what changed'
      'run:The service: apply the plan, and keep it so'
      'revert:Leave the node as the kubelet alone would have it'
      'migrate:Move a node in use from the static policy to placement, or back'
      'simulate:Show which CPUs the pods in these manifests would get'
      'doctor:Find faults, each with its evidence and a fix'
      'explain:Show why a process or a pod runs where it does, or who may use a CPU'
      'snapshot:Save what the read-only commands read, without secrets, for use with --root'
      'render:Print the configuration that makes a neighbour agree with ours'
    )
    ;;
  setup)
    specs=(
      '--for=[What the node is for; low-latency adds placement and quiet CPUs]:text:(general low-latency)'
      '--from=[Convert TuneD'"'"'s variables or a PerformanceProfile; - for standard input]:file:_files'
      '--dry-run[Check, list the steps and the moves, and change nothing]'
      '--force[Go ahead in spite of the blockers that concern workloads]'
      '--undo[Restore the files and the values as they were before the first setup]'
      '(-o --output)-o+[How to print the result; prometheus is for doctor]:text:(text json)'
      '(-o --output)--output=[How to print the result; prometheus is for doctor]:text:(text json)'
    )
    ;;
  init)
    specs=(
      '--for=[What the node is for; low-latency adds placement and quiet CPUs]:text:(general low-latency)'
      '--from=[Convert TuneD'"'"'s variables or a PerformanceProfile; - for standard input]:file:_files'
      '--output-dir=[Write coreward.toml into this folder]:dir:_path_files -/'
      '(-o --output)-o+[How to print the result; prometheus is for doctor]:text:(text json)'
      '(-o --output)--output=[How to print the result; prometheus is for doctor]:text:(text json)'
    )
    ;;
  topology)
    specs=(
      '(-o --output)-o+[How to print the result; prometheus is for doctor]:text:(text json)'
      '(-o --output)--output=[How to print the result; prometheus is for doctor]:text:(text json)'
    )
    ;;
  config)
    specs=(
      '(-o --output)-o+[How to print the result; prometheus is for doctor]:text:(text json)'
      '(-o --output)--output=[How to print the result; prometheus is for doctor]:text:(text json)'
    )
    ;;
  plan)
    specs=(
      '--cgroup-version=[Plan for this version in place of the node'"'"'s]:text:(1 2)'
      '(-o --output)-o+[How to print the result; prometheus is for doctor]:text:(text json)'
      '(-o --output)--output=[How to print the result; prometheus is for doctor]:text:(text json)'
    )
    ;;
  status)
    specs=(
      '(-o --output)-o+[How to print the result; prometheus is for doctor]:text:(text json)'
      '(-o --output)--output=[How to print the result; prometheus is for doctor]:text:(text json)'
    )
    ;;
  usage)
    specs=(
      '(-o --output)-o+[How to print the result; prometheus is for doctor]:text:(text json)'
      '(-o --output)--output=[How to print the result; prometheus is for doctor]:text:(text json)'
    )
    ;;
  apply)
    specs=(
      '--dry-run[Print what would change, and write nothing]'
      '--force[Lower a memory or pids limit even below what is in use]'
      '(-o --output)-o+[How to print the result; prometheus is for doctor]:text:(text json)'
      '(-o --output)--output=[How to print the result; prometheus is for doctor]:text:(text json)'
    )
    ;;
  run)
    specs=(
      '(-o --output)-o+[How to print the result; prometheus is for doctor]:text:(text json)'
      '(-o --output)--output=[How to print the result; prometheus is for doctor]:text:(text json)'
    )
    ;;
  revert)
    specs=(
      '(-o --output)-o+[How to print the result; prometheus is for doctor]:text:(text json)'
      '(-o --output)--output=[How to print the result; prometheus is for doctor]:text:(text json)'
    )
    ;;
  migrate)
    specs=(
      '--to=[Who is to pin containers afterwards]:text:(placement static)'
      '--dry-run[Check, list the steps and the moves, and change nothing]'
      '--force[Go ahead in spite of the blockers that concern workloads]'
      '(-o --output)-o+[How to print the result; prometheus is for doctor]:text:(text json)'
      '(-o --output)--output=[How to print the result; prometheus is for doctor]:text:(text json)'
    )
    ;;
  simulate)
    specs=(
      '--as=[Who places them: kubelet is the stock static policy]:text:(coreward kubelet)'
      '*:file:_files'
      '(-o --output)-o+[How to print the result; prometheus is for doctor]:text:(text json)'
      '(-o --output)--output=[How to print the result; prometheus is for doctor]:text:(text json)'
    )
    ;;
  doctor)
    specs=(
      '*--ignore=[List the findings with these ids as ignored, outside the exit status]:id,...: '
      '(-o --output)-o+[How to print the result; prometheus is for doctor]:text:(text json prometheus)'
      '(-o --output)--output=[How to print the result; prometheus is for doctor]:text:(text json prometheus)'
    )
    ;;
  explain)
    specs=(
      '--for=[Watch the CPU for this long, such as 10s, and rank what ran there]:duration: '
      '2:what: '
      '(-o --output)-o+[How to print the result; prometheus is for doctor]:text:(text json)'
      '(-o --output)--output=[How to print the result; prometheus is for doctor]:text:(text json)'
    )
    ;;
  snapshot)
    specs=(
      2:file:_files
      '(-o --output)-o+[How to print the result; prometheus is for doctor]:text:(text json)'
      '(-o --output)--output=[How to print the result; prometheus is for doctor]:text:(text json)'
    )
    ;;
  render)
    specs=(
      '--output-dir=[Write the files into this folder]:dir:_path_files -/'
      '(-o --output)-o+[How to print the result; prometheus is for doctor]:text:(text json)'
      '(-o --output)--output=[How to print the result; prometheus is for doctor]:text:(text json)'
    )
    subcommands=(
      'kubelet:The kubelet'"'"'s drop-in'
      'openshift:The MachineConfigs for workload partitioning'
      'systemd:The kube-reserved slice, and the drop-ins that put the kubelet and the runtime there'
      'kernel-args:The boot arguments that isolate CPUs'
    )
    ;;
  'render kubelet')
    specs=(
      '--force[Render it even if the kubelet would then reject a running pod]'
      '(-o --output)-o+[How to print the result; prometheus is for doctor]:text:(text json)'
      '(-o --output)--output=[How to print the result; prometheus is for doctor]:text:(text json)'
      '--output-dir=[Write the files into this folder]:dir:_path_files -/'
    )
    ;;
  'render openshift')
    specs=(
      '--reserved=[Also pin the management workload to these CPUs]:list: '
      3:file:_files
      '(-o --output)-o+[How to print the result; prometheus is for doctor]:text:(text json)'
      '(-o --output)--output=[How to print the result; prometheus is for doctor]:text:(text json)'
      '--output-dir=[Write the files into this folder]:dir:_path_files -/'
    )
    ;;
  'render systemd')
    specs=(
      '(-o --output)-o+[How to print the result; prometheus is for doctor]:text:(text json)'
      '(-o --output)--output=[How to print the result; prometheus is for doctor]:text:(text json)'
      '--output-dir=[Write the files into this folder]:dir:_path_files -/'
    )
    ;;
  'render kernel-args')
    specs=(
      '--isolated=[The CPUs; by default those that are isolated now]:list: '
      '--no-domain[Leave load balancing on, so that the CPUs stay out of the isolated pool]'
      '3::list: '
      '(-o --output)-o+[How to print the result; prometheus is for doctor]:text:(text json)'
      '(-o --output)--output=[How to print the result; prometheus is for doctor]:text:(text json)'
      '--output-dir=[Write the files into this folder]:dir:_path_files -/'
    )
    ;;
  # END generated commands
esac

# _arguments counts the words of the command as operands.
local -a typed=(${=command})
local -i position
for ((position = 1; position <= $#typed; position++)); do
  specs+=("${position}:command: ")
done
((!$#subcommands)) || specs+=("${position}:command:{_describe command subcommands}")

_arguments $specs $common_specs
