- name: Run coreward doctor
  ansible.builtin.command: coreward doctor -o json
  register: coreward_doctor
  changed_when: false
  failed_when: >-
    coreward_doctor.rc > 1 or (coreward_doctor.stdout | from_json).findings | selectattr('severity', 'eq', 'error')
    | rejectattr('ignored') | rejectattr('id', 'in', coreward_ignore) | list | length > 0
