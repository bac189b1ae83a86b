- name: Copy the package
  ansible.builtin.copy:
    src: "{{ coreward_package }}"
    dest: "/var/cache/{{ coreward_package | basename }}"
    mode: "0644"
  register: coreward_copy

# It needs nothing that a node lacks, so no repository has to be reached.
- name: Install it
  ansible.builtin.command:
    argv: >-
      {{ (['dpkg', '--force-confold', '--install'] if coreward_package.endswith('.deb')
          else ['rpm', '--upgrade', '--replacepkgs']) + [coreward_copy.dest] }}
  when: coreward_copy is changed
  register: coreward_install
  changed_when: true
  ignore_errors: true

# Without the copy, the next run tries again.
- name: Remove a package that did not install
  ansible.builtin.file:
    path: "{{ coreward_copy.dest }}"
    state: absent
  when: coreward_install is failed
  failed_when: true
