"""Isolated CPUs as a resource, in a guest that isolates 4-7: the cores 4-5 and 6-7."""
import os
import shutil
import signal
import unittest
from pathlib import Path

from node import api_server, coreward, kubelet, machine, pods, service
from node.commands import run, systemctl, wait_for, write_file
from node.placement_case import PlacementTest

UNIT = "coreward-isolcpus"


class IsolatedTest(PlacementTest):
    def start_offering(self, **kubelet_settings):
        kubelet.configure(kubelet_settings)
        coreward.configure(pods={"placement": True}, isolated={"offer": True})
        kubelet.use_rendered_drop_in()
        self.start()
        service.install(UNIT)
        self.addCleanup(systemctl, "stop", UNIT)
        systemctl("start", UNIT)
        self.wait_for_status("Offering nothing")
        self.start_kubernetes()
        self.wait_until_placing()
        self.wait_for_status("Offering CPUs 4-7")

    def wait_for_status(self, text):
        wait_for(f"the plugin to say {text!r}",
                 lambda: text in systemctl("show", "--value", "--property=StatusText", UNIT), interval=0.3)

    def registrations(self):
        return run("journalctl", "--quiet", "--output=cat", f"--unit={UNIT}").stdout.count("Offering CPUs")


class Isolated(IsolatedTest):
    def test_without_inotify_it_registers_with_each_new_kubelet(self):
        self.start_offering()
        limit = Path("/proc/sys/fs/inotify/max_user_instances")
        usual = limit.read_text()
        self.addCleanup(limit.write_text, usual)
        limit.write_text("1")
        systemctl("restart", UNIT)
        self.wait_for_status("Offering CPUs 4-7")
        # The kubelet itself does not start without inotify.
        limit.write_text(usual)
        before = self.registrations()
        kubelet.restart()
        wait_for("a new registration", lambda: self.registrations() > before, timeout=30, interval=0.5)

    def test_a_granted_container_and_no_other_runs_there(self):
        self.start_offering()
        pods.add("one", "1", isolated=1)
        self.assertEqual(pods.first_cpus("one"), "4")
        pods.add("core", isolated=2)
        pods.add("liar", claims={"ISOLCPUS": "5", pods.ISOLATED_RESOURCE: "5"})
        self.assertEqual((pods.first_cpus("core"), pods.first_cpus("liar")), ("6-7", "2-3"))
        one, core = pods.pid_of("one"), pods.pid_of("core")
        self.assertEqual((pods.variable(one, "ISOLCPUS"), pods.variable(core, "ISOLCPUS")), ("4", "6-7"))
        self.assertEqual((pods.quotas(one), pods.quotas(core)), ((False, False), (False, False)))
        self.assert_run_on("0-1", *pods.pause_pids())
        self.assertEqual(service.metrics()['coreward_containers{pool="isolated"}'], 2)

        # The grants outlast a crash of ours with its state lost, and a restart of the kubelet and of the container.
        service.stop()
        (coreward.STATE / "placement.json").unlink()
        service.start()
        self.wait_until_placing()
        before = self.registrations()
        kubelet.restart()
        wait_for("a new registration", lambda: self.registrations() > before, interval=0.5)
        os.kill(core, signal.SIGKILL)
        self.assertEqual(pods.logged_cpus("core", run=1)[0], "6-7")
        self.assert_run_on("4", one)

        pods.add("dns", namespace="kube-system", isolated=1)
        self.assertEqual(pods.first_cpus("dns"), "0-1")
        self.assertIn("isolated-unused", self.warning_ids())

        write_file(machine.IGNORE_ISOLCPUS, "")
        self.wait_for_status("Offering nothing: ignore_isolcpus exists")
        wait_for("the change to wait", lambda: len(coreward.report("status", expect=None)["waiting"]) == 2, interval=1)
        self.assert_run_on("4", one)
        coreward.configure(pods={"placement": True, "keep_exclusive": False}, isolated={"offer": True})
        self.assert_soon_run_on("2-7", pods.pid_of("liar"), one)


@unittest.skipUnless(shutil.which("kube-apiserver"), "COREWARD_KUBELET brings no API server; use micromamba")
class WhatTheSchedulerSees(IsolatedTest):
    def wait_for_devices(self, capacity, allocatable):
        def status():
            try:
                found = api_server.request("GET", "/api/v1/nodes/node")["status"]
            except OSError:
                return None
            counts = [found[key].get(pods.ISOLATED_RESOURCE) for key in ("capacity", "allocatable")]
            return found if counts == [str(capacity), str(allocatable)] else None

        return wait_for(f"{allocatable} of {capacity} devices", status, timeout=120, interval=2)

    def test_capacity_and_allocatable_equal_the_plan(self):
        self.addCleanup(api_server.stop)
        api_server.start()
        self.start_offering(kubeReserved={"memory": "100Mi"}, systemReserved={"memory": "100Mi"},
                            evictionHard={"memory.available": "100Mi"})
        status = self.wait_for_devices(4, 4)
        memory = machine.memory_bytes() - 300 * machine.MIB
        self.assertEqual((status["capacity"]["cpu"], status["allocatable"]["cpu"], status["allocatable"]["memory"]),
                         ("8", "2", f"{memory // 1024}Ki"))
        self.assertEqual(coreward.report("plan")["allocatable"], {"cpu_milli": 2000, "memory_bytes": memory})

        self.addCleanup(machine.set_online, 7, True)
        machine.set_online(7, False)
        self.wait_for_devices(4, 3)
        machine.set_online(7, True)
        self.wait_for_devices(4, 4)
        write_file(machine.IGNORE_ISOLCPUS, "")
        self.wait_for_devices(4, 0)
