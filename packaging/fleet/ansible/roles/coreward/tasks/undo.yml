# While containers have exclusive CPUs from coreward this fails, and the node keeps the service and its settings.
- name: Check that the node can do without the service
  ansible.builtin.command: coreward before-removal
  when: coreward_was_active.rc != 0
  register: coreward_removal
  changed_when: coreward_removal.stdout | length > 0

# The package enables the service, so a node that failed would otherwise enforce at its next boot.
- name: Stop a service that did not run before, and revert what it did
  ansible.builtin.shell: systemctl disable --now coreward && coreward revert
  when: coreward_was_active.rc != 0
  changed_when: true

- name: Restore the earlier settings
  ansible.builtin.copy:
    content: "{{ coreward_earlier.content | b64decode }}"
    dest: /etc/coreward/conf.d/50-ansible.toml
    mode: "0644"
  when: coreward_earlier.content is defined

- name: Remove the files that were not there before
  ansible.builtin.file:
    path: "/etc/coreward/conf.d/{{ item }}"
    state: absent
  loop: "{{ ['zzz-observe.toml'] + ([] if coreward_earlier.content is defined else ['50-ansible.toml']) }}"
