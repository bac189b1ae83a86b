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

- name: Observe, check, enforce, and check again
  vars:
    coreward_text: "{{ lookup('ansible.builtin.file', coreward_config, rstrip=false) }}"
    coreward_is_new: >-
      {{ coreward_was_active.rc != 0 or (coreward_earlier.content | default('') | b64decode) != coreward_text }}
  block:
    - name: Observe the new settings
      ansible.builtin.include_tasks: observe.yml
      when: coreward_is_new | bool

    - name: Enforce
      ansible.builtin.file:
        path: /etc/coreward/conf.d/zzz-observe.toml
        state: absent
      register: coreward_switch

    - name: Let the node settle
      ansible.builtin.wait_for:
        timeout: "{{ coreward_settle }}"
      when: coreward_switch is changed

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
      when: coreward_is_new | bool

    - name: Stop the rollout
      ansible.builtin.fail:
        msg: "{{ inventory_hostname }} failed at: {{ ansible_failed_task.name }}"
