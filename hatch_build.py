from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CollectionMetadata(BuildHookInterface):
    def initialize(self, version, build_data):
        # In an editable install this one file would make an empty collection, which hides the real one from Ansible.
        if version != "editable":
            build_data["force_include"]["galaxy.yml"] = "ansible_collections/jobyard/core/galaxy.yml"
