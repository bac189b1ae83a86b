# One node at a time, and no further after the first that fails.
- name: Roll coreward out
  hosts: all
  become: true
  gather_facts: false
  serial: 1
  any_errors_fatal: true
  roles: [coreward]
