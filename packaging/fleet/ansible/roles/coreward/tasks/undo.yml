# A setup that failed has put everything back by itself. This is for one after which a check failed. While containers
# would lose exclusive CPUs it fails too, and the node keeps the service and its settings.
- name: Undo the node's first setup
  ansible.builtin.command: coreward setup --undo
  when: coreward_setup | default({}) is changed and not coreward_record.stat.exists
  changed_when: true

- name: Restore the earlier settings
  ansible.builtin.copy:
    content: "{{ coreward_earlier.content | b64decode }}"
    dest: /etc/coreward/conf.d/50-ansible.toml
    mode: "0644"
  when: coreward_earlier.content is defined

- name: Remove settings that were not there before
  ansible.builtin.file:
    path: /etc/coreward/conf.d/50-ansible.toml
    state: absent
  when: coreward_earlier.content is not defined

- name: Take a node that was set up before to its earlier settings
  ansible.builtin.command: coreward setup
  when: coreward_setup | default({}) is changed and coreward_record.stat.exists
  changed_when: true

# The package enables the service, so a node that failed would otherwise enforce at its next boot.
- name: Disable a service that did not run before
  ansible.builtin.systemd:
    name: coreward
    enabled: false
  when: coreward_was_active.rc != 0
