---
# Not ansible_play_hosts, which would silently drop a host that failed earlier in the play.
hostfile_hosts: "{{ ansible_play_hosts_all }}"
hostfile_dialect: plain
hostfile_slots: 1
hostfile_template: ""
