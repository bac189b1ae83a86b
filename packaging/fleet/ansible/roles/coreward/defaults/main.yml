# The DEB or RPM on the control machine; empty where coreward is installed already.
coreward_package: ""
# The TOML on the control machine.
coreward_config: coreward.toml
# How long the node runs after a change before it is checked, in seconds.
coreward_settle: 30
# The findings of `coreward doctor` that do not stop the rollout.
coreward_ignore: []
