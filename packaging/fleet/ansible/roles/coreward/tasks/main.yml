- name: Install the package
  ansible.builtin.include_tasks: install.yml
  when: coreward_package | length > 0

- name: Read the settings that the node has now
  ansible.builtin.slurp:
    src: /etc/coreward/conf.d/50-ansible.toml
  register: coreward_earlier
  failed_when: false

- name: See whether the service runs
  ansible.builtin.command: systemctl is-active coreward
  register: coreward_was_active
  changed_when: false
  failed_when: false

- name: See whether the node is set up
  ansible.builtin.stat:
    path: /var/lib/coreward/setup.json
  register: coreward_record

- name: Set the node up, and check it
  block:
    - name: Finish a setup that was cut off
      ansible.builtin.command:
        cmd: coreward setup
        removes: /var/lib/coreward/migration.json

    # A service that runs reads the file as soon as it is there, so the checks come first.
    - name: Write the settings, unless something blocks them
      ansible.builtin.copy:
        content: "{{ lookup('ansible.builtin.file', coreward_config, rstrip=false) }}"
        dest: /etc/coreward/conf.d/50-ansible.toml
        mode: "0644"
        validate: >-
          sh -ec 'folder=$(mktemp -d); trap "rm -r $folder" EXIT; cp -R /etc/coreward/. "$folder";
          cp "$0" "$folder/conf.d/50-ansible.toml"; coreward --config "$folder" setup --dry-run' %s
      register: coreward_settings

    - name: Run coreward setup
      ansible.builtin.command: coreward setup -o json
      register: coreward_setup
      changed_when: coreward_setup.rc == 0 and (coreward_setup.stdout | from_json).steps | length > 0

    - name: Let the node settle
      ansible.builtin.wait_for:
        timeout: "{{ coreward_settle }}"
      when: coreward_settings is changed or coreward_setup is changed

    - name: Check that the node matches the plan
      ansible.builtin.command: coreward status
      register: coreward_status
      changed_when: false
      until: coreward_status.rc == 0
      retries: 3

    - name: Check that doctor finds no error
      ansible.builtin.include_tasks: doctor.yml
  rescue:
    - name: Put the node back
      ansible.builtin.include_tasks: undo.yml

    - name: Stop the rollout
      ansible.builtin.fail:
        msg: "{{ inventory_hostname }} failed at: {{ ansible_failed_task.name }}"
