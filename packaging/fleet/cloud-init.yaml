#cloud-config
# Installs coreward at a node's first boot. Put these commands before the one that joins the cluster.
write_files:
  - path: /etc/coreward/conf.d/50-fleet.toml
    content: |
      [cpus]
      reserved_count = 2

      [quiet]
      enable = true
runcmd:
  # Serve the DEB from `./dev package` yourself, and put its address here.
  - [curl, --fail, --no-progress-meter, --retry, "5", --output, /run/coreward.deb, "https://example.com/coreward.deb"]
  - [dpkg, --install, /run/coreward.deb]
  - [coreward, setup]
