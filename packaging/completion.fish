# Fish completion for coreward(8).

# Succeeds if the command so far is one of the arguments, such as 'render kubelet', or '' for none.
function __coreward_in
    set -l found
    # An option's value may be spelled like a command. `pending` is the option that still waits for its value.
    set -l pending
    for word in (commandline -opc)[2..-1]
        if set -q pending[1]
            set pending
            continue
        end
        switch $word
            case --config --kubelet-config --root -o --output --for --from --output-dir --cgroup-version \
                --to --as --ignore --reserved --isolated
                set pending $word
            case '-*'
            case '*'
                contains -- "$found" '' render; and set -a found $word
        end
    end
    contains -- "$found" $argv
end

complete -c coreward -n 'not __coreward_in simulate snapshot "render openshift"' -f

complete -c coreward -s h -l help -d 'Print the usage'
complete -c coreward -l version -d 'Print the version'
complete -c coreward -l config -rF -d 'A TOML file or a folder, in place of /etc/coreward'
complete -c coreward -l kubelet-config -rF -d 'The configuration or the flags of the kubelet'
complete -c coreward -l root -xa '(__fish_complete_directories)' -d 'Read a capture in place of this machine'
complete -c coreward -s o -l output -xa 'text json' -d 'How to print the result'
complete -c coreward -n '__coreward_in "" doctor' -s o -l output -xa prometheus -d 'How to print the result'

complete -c coreward -n '__coreward_in ""' -a init -d 'Print a TOML for this node'
complete -c coreward -n '__coreward_in ""' -a topology -d 'Map the sockets, NUMA nodes, caches and cores'
complete -c coreward -n '__coreward_in ""' -a config -d 'Show each setting and where it came from'
complete -c coreward -n '__coreward_in ""' -a plan -d 'Show the pools and the values of each cgroup'
complete -c coreward -n '__coreward_in ""' -a status -d 'Compare the cgroups with the plan'
complete -c coreward -n '__coreward_in ""' -a apply -d 'Enforce the plan once'
complete -c coreward -n '__coreward_in ""' -a run -d 'Apply the plan, and keep it so'
complete -c coreward -n '__coreward_in ""' -a revert -d 'Leave the node as the kubelet alone would have it'
complete -c coreward -n '__coreward_in ""' -a migrate -d 'Move from the static policy to placement, or back'
complete -c coreward -n '__coreward_in ""' -a simulate -d 'Show which CPUs the pods in manifests would get'
complete -c coreward -n '__coreward_in ""' -a doctor -d 'Find faults, each with its evidence and a fix'
complete -c coreward -n '__coreward_in ""' -a explain -d 'Show why a process or a pod runs where it does'
complete -c coreward -n '__coreward_in ""' -a snapshot -d 'Save what the read-only commands read'
complete -c coreward -n '__coreward_in ""' -a render -d 'Print the configuration of a neighbour'

complete -c coreward -n '__coreward_in init' -l for -xa 'general low-latency' -d 'What the node is for'
complete -c coreward -n '__coreward_in init' -l from -rF -d 'Convert TuneD variables or a PerformanceProfile'
complete -c coreward -n '__coreward_in plan' -l cgroup-version -xa '1 2' -d 'Plan for this version of cgroups'
complete -c coreward -n '__coreward_in apply migrate' -l dry-run -d 'Print what would change, and change nothing'
complete -c coreward -n '__coreward_in apply' -l force -d 'Lower a limit even below what is in use'
complete -c coreward -n '__coreward_in migrate' -l to -xa 'placement static' -d 'Who is to pin containers afterwards'
complete -c coreward -n '__coreward_in migrate' -l force -d 'Go ahead in spite of the blockers that concern workloads'
complete -c coreward -n '__coreward_in simulate' -l as -xa 'coreward kubelet' -d 'Who places the pods'
complete -c coreward -n '__coreward_in doctor' -l ignore -x -d 'Leave these findings out of the exit status'
complete -c coreward -n '__coreward_in init render "render "{kubelet,openshift,systemd,kernel-args}' \
    -l output-dir -xa '(__fish_complete_directories)' -d 'Write the files into this folder'

complete -c coreward -n '__coreward_in render' -a kubelet -d 'The drop-in for the kubelet'
complete -c coreward -n '__coreward_in render' -a openshift -d 'The MachineConfigs for workload partitioning'
complete -c coreward -n '__coreward_in render' -a systemd -d 'The kube-reserved slice and its drop-ins'
complete -c coreward -n '__coreward_in render' -a kernel-args -d 'The boot arguments that isolate CPUs'
complete -c coreward -n '__coreward_in "render kubelet"' -l force -d 'Render it even if a running pod would be rejected'
complete -c coreward -n '__coreward_in "render openshift"' -l reserved -x -d 'Pin the management workload to these CPUs'
complete -c coreward -n '__coreward_in "render kernel-args"' -l isolated -x -d 'The CPUs to isolate'
complete -c coreward -n '__coreward_in "render kernel-args"' -l no-domain -d 'Leave load balancing on'
