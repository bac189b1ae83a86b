# The service reads a file as soon as it is there, so this one comes before the settings. A service that enforces
# already is left so, because one that only observes places no container.
- name: Have the service only observe
  ansible.builtin.copy:
    content: "mode = \"observe\"\n"
    dest: /etc/coreward/conf.d/zzz-observe.toml
    mode: "0644"
  when: coreward_was_active.rc != 0

- name: Write the settings, once they give a plan beside the node's other files
  ansible.builtin.copy:
    content: "{{ coreward_text }}"
    dest: /etc/coreward/conf.d/50-ansible.toml
    mode: "0644"
    validate: >-
      sh -ec 'folder=$(mktemp -d); trap "rm -r $folder" EXIT; cp -R /etc/coreward/. "$folder";
      cp "$0" "$folder/conf.d/50-ansible.toml"; coreward --config "$folder" apply --dry-run' %s

- name: Start the service
  ansible.builtin.systemd:
    name: coreward
    state: started
    enabled: true

- name: Let it observe
  ansible.builtin.wait_for:
    timeout: "{{ coreward_settle }}"

# Until it enforces, the cgroups that it would create are missing.
- name: Check that doctor finds no error of another kind
  ansible.builtin.include_tasks: doctor.yml
  vars:
    coreward_expected: [missing-reserved-cgroup, missing-controller]
