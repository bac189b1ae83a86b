# Fish completion for coreward(8).

# Succeeds if the command so far is one of the arguments, such as 'render kubelet', or '' for none.
function __coreward_in
    # BEGIN generated tables
    set -l with_values --as --cgroup-version --config --for --from --ignore --isolated --kubelet-config --output --output-dir --reserved --root --to -o
    set -l with_commands '' render
    # END generated tables
    set -l found
    # An option's value may be spelled like a command. `pending` is the option that still waits for its value.
    set -l pending
    for word in (commandline -opc)[2..-1]
        if set -q pending[1]
            set pending
        else if contains -- $word $with_values
            set pending $word
        else if not string match -q -- '-*' $word; and contains -- "$found" $with_commands
            set -a found $word
        end
    end
    contains -- "$found" $argv
end

# BEGIN generated completions
complete -c coreward -n 'not __coreward_in "simulate" "snapshot" "render openshift"' -f
complete -c coreward -n '__coreward_in ""' -a setup -d 'Take a node in use to its settings, as one transaction'
complete -c coreward -n '__coreward_in ""' -a init -d 'Print a TOML for this node, with the reason for each value'
complete -c coreward -n '__coreward_in ""' -a topology -d 'Map the sockets, NUMA nodes, caches and cores, marked by pool'
complete -c coreward -n '__coreward_in ""' -a config -d 'Show each setting and where it came from'
complete -c coreward -n '__coreward_in ""' -a plan -d 'Show the pools, and each cgroup'"'"'s values with their arithmetic'
complete -c coreward -n '__coreward_in ""' -a status -d 'Compare the cgroups with the plan'
complete -c coreward -n '__coreward_in ""' -a usage -d 'Show what the host and the pods use, and how much to reserve'
complete -c coreward -n '__coreward_in ""' -a apply -d 'Enforce the plan once, and print what changed'
complete -c coreward -n '__coreward_in ""' -a run -d 'The service: apply the plan, and keep it so'
complete -c coreward -n '__coreward_in ""' -a revert -d 'Leave the node as the kubelet alone would have it'
complete -c coreward -n '__coreward_in ""' -a migrate -d 'Move a node in use from the static policy to placement, or back'
complete -c coreward -n '__coreward_in ""' -a simulate -d 'Show which CPUs the pods in these manifests would get'
complete -c coreward -n '__coreward_in ""' -a doctor -d 'Find faults, each with its evidence and a fix'
complete -c coreward -n '__coreward_in ""' -a explain -d 'Show why a process or a pod runs where it does, or who may use a CPU'
complete -c coreward -n '__coreward_in ""' -a snapshot -d 'Save what the read-only commands read, without secrets, for use with --root'
complete -c coreward -n '__coreward_in ""' -a render -d 'Print the configuration that makes a neighbour agree with ours'
complete -c coreward -s h -l help -d 'Print this help message and exit'
complete -c coreward -l version -d 'Display program version information and exit'
complete -c coreward -l config -rF -d 'Our TOML, or a folder of them, in place of /etc/coreward'
complete -c coreward -l kubelet-config -rF -d 'The kubelet'"'"'s configuration or flags'
complete -c coreward -l root -xa '(__fish_complete_directories)' -d 'Read a capture of a node in place of this machine'
complete -c coreward -n '__coreward_in "" "doctor"' -s o -l output -xa 'text json prometheus' -d 'How to print the result; prometheus is for doctor'
complete -c coreward -n '__coreward_in "setup" "init" "topology" "config" "plan" "status" "usage" "apply" "run" "revert" "migrate" "simulate" "explain" "snapshot" "render" "render kubelet" "render openshift" "render systemd" "render kernel-args"' -s o -l output -xa 'text json' -d 'How to print the result; prometheus is for doctor'
complete -c coreward -n '__coreward_in "setup"' -l for -xa 'general low-latency' -d 'What the node is for; low-latency adds placement and quiet CPUs'
complete -c coreward -n '__coreward_in "setup"' -l from -rF -d 'Convert TuneD'"'"'s variables or a PerformanceProfile; - for standard input'
complete -c coreward -n '__coreward_in "setup"' -l dry-run -d 'Check, list the steps and the moves, and change nothing'
complete -c coreward -n '__coreward_in "setup"' -l force -d 'Go ahead in spite of the blockers that concern workloads'
complete -c coreward -n '__coreward_in "setup"' -l undo -d 'Restore the files and the values as they were before the first setup'
complete -c coreward -n '__coreward_in "init"' -l for -xa 'general low-latency' -d 'What the node is for; low-latency adds placement and quiet CPUs'
complete -c coreward -n '__coreward_in "init"' -l from -rF -d 'Convert TuneD'"'"'s variables or a PerformanceProfile; - for standard input'
complete -c coreward -n '__coreward_in "init"' -l output-dir -xa '(__fish_complete_directories)' -d 'Write coreward.toml into this folder'
complete -c coreward -n '__coreward_in "plan"' -l cgroup-version -xa '1 2' -d 'Plan for this version in place of the node'"'"'s'
complete -c coreward -n '__coreward_in "apply"' -l dry-run -d 'Print what would change, and write nothing'
complete -c coreward -n '__coreward_in "apply"' -l force -d 'Lower a memory or pids limit even below what is in use'
complete -c coreward -n '__coreward_in "migrate"' -l to -xa 'placement static' -d 'Who is to pin containers afterwards'
complete -c coreward -n '__coreward_in "migrate"' -l dry-run -d 'Check, list the steps and the moves, and change nothing'
complete -c coreward -n '__coreward_in "migrate"' -l force -d 'Go ahead in spite of the blockers that concern workloads'
complete -c coreward -n '__coreward_in "simulate"' -l as -xa 'coreward kubelet' -d 'Who places them: kubelet is the stock static policy'
complete -c coreward -n '__coreward_in "doctor"' -l ignore -x -d 'List the findings with these ids as ignored, outside the exit status'
complete -c coreward -n '__coreward_in "explain"' -l for -x -d 'Watch the CPU for this long, such as 10s, and rank what ran there'
complete -c coreward -n '__coreward_in "render"' -a kubelet -d 'The kubelet'"'"'s drop-in'
complete -c coreward -n '__coreward_in "render"' -a openshift -d 'The MachineConfigs for workload partitioning'
complete -c coreward -n '__coreward_in "render"' -a systemd -d 'The kube-reserved slice, and the drop-ins that put the kubelet and the runtime there'
complete -c coreward -n '__coreward_in "render"' -a kernel-args -d 'The boot arguments that isolate CPUs'
complete -c coreward -n '__coreward_in "render" "render kubelet" "render openshift" "render systemd" "render kernel-args"' -l output-dir -xa '(__fish_complete_directories)' -d 'Write the files into this folder'
complete -c coreward -n '__coreward_in "render kubelet"' -l force -d 'Render it even if the kubelet would then reject a running pod'
complete -c coreward -n '__coreward_in "render openshift"' -l reserved -x -d 'Also pin the management workload to these CPUs'
complete -c coreward -n '__coreward_in "render kernel-args"' -l isolated -x -d 'The CPUs; by default those that are isolated now'
complete -c coreward -n '__coreward_in "render kernel-args"' -l no-domain -d 'Leave load balancing on, so that the CPUs stay out of the isolated pool'
# END generated completions
