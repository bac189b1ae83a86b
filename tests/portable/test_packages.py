"""What the packages need and hold, and that the check of those needs refuses what it should."""
import json
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

PACKAGES = Path(os.environ["COREWARD_PACKAGES"])
CHECK_NEEDS = Path(__file__).resolve().parents[2] / "packaging/check-needs"
IN_BOTH = {"fmtlib", "spdlog", "tomlplusplus", "utfcpp", "yaml-cpp", "protobuf"}
INSIDE = {"coreward": IN_BOTH | {"libarchive", "libcgroup", "zlib", "gcc-12"},
          "coreward-isolcpus": IN_BOTH | {"grpc", "abseil", "c-ares"}}


def output(*command):
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    # A build prints the compiler's errors here.
    assert result.returncode == 0, f"{command} exited with {result.returncode}:\n{result.stdout[-4000:]}"
    return result.stdout


def package(pattern):
    (found,) = PACKAGES.glob(pattern)
    return found


class Scratch(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))


class Contents(Scratch):
    def test_the_deb_depends_on_the_system_alone(self):
        self.assertEqual(output("dpkg-deb", "--field", package("coreward_*.deb"), "Depends"),
                         "libc6 (>= 2.34), libgcc-s1, libsystemd0 (>= 249)\n")

    def test_each_format_has_the_schema_of_the_toml(self):
        for listing in (output("dpkg-deb", "--contents", package("coreward_*.deb")),
                        output("rpm", "-qp", "--list", package("coreward-[0-9]*.x86_64.rpm")),
                        output("tar", "-tf", package("coreward-*-linux-x86_64.tar.gz")),
                        output("unsquashfs", "-ls", package("coreward-*-x86_64.raw"))):
            self.assertIn("/share/coreward/coreward.schema.json\n", listing)

    def test_each_format_names_the_libraries_inside_with_their_versions_and_licences(self):
        for name, libraries in INSIDE.items():
            deb, rpm = package(f"{name}_*.deb"), package(f"{name}-[0-9]*.x86_64.rpm")
            versions = dict(re.findall(r"(\S+) \(= (\S+)\)", output("dpkg-deb", "--field", deb, "Static-Built-Using")))
            self.assertLessEqual(libraries, set(versions))
            self.assertEqual(versions["yaml-cpp"], output("dpkg-query", "-Wf${source:Version}", "libyaml-cpp-dev"))
            self.assertEqual(set(re.findall(r"bundled\((\S+)\) = ", output("rpm", "-qp", "--provides", rpm))),
                             set(versions))
            self.assertIn("THIRD-PARTY.txt", output("rpm", "-qp", "--licensefiles", rpm))
            output("dpkg-deb", "--extract", deb, self.folder)
            notice = (self.folder / f"usr/share/doc/{name}/THIRD-PARTY.txt").read_text()
            for library, version in versions.items():
                self.assertIn(f"======== {library} {version}\n", notice)
        notice = (self.folder / "usr/share/doc/coreward/THIRD-PARTY.txt").read_text()
        self.assertIn("GNU LESSER GENERAL PUBLIC LICENSE", notice)
        self.assertIn("COREWARD_ARCHIVE_cgroup", notice)

    def test_a_first_boot_leaves_the_units_of_each_format_enabled(self):
        deb, rpm, image, tarball = (self.folder / kind for kind in ("deb", "rpm", "image", "tarball"))
        for name in INSIDE:
            output("dpkg-deb", "--extract", package(f"{name}_*.deb"), deb)
            rpm.mkdir(exist_ok=True)
            output("sh", "-c", 'rpm2cpio "$0" | cpio --quiet -id -D "$1"', package(f"{name}-[0-9]*.x86_64.rpm"), rpm)
        (deb / "usr/lib").symlink_to("../lib")
        output("unsquashfs", "-quiet", "-no-xattrs", "-dest", image, package("coreward-*-x86_64.raw"))
        tarball.mkdir()
        output("tar", "-xf", package("coreward-*-linux-x86_64.tar.gz"), "-C", tarball, "--strip-components=2")
        for packed, installed in (("units", "system"), ("presets", "system-preset")):
            (tarball / "usr/lib/systemd").mkdir(parents=True, exist_ok=True)
            (tarball / packed).rename(tarball / "usr/lib/systemd" / installed)
        for root in (deb, rpm, image, tarball):
            with self.subTest(root.name):
                (root / "usr/lib/systemd/system-preset/99-default.preset").write_text("disable *\n")
                output("systemctl", "--quiet", f"--root={root}", "preset-all")
                self.assertEqual({link.stem for link in root.glob("etc/systemd/system/*.wants/*")}, set(INSIDE))

    def test_every_file_of_the_sysext_image_has_the_selinux_label_of_its_place(self):
        script = 'unsquashfs -quiet -no-progress -dest "$1" "$0" && cd "$1" && find . -exec stat -c "%n %C" {} +'
        listing = output("fakeroot", "sh", "-c", script, package("coreward-*-x86_64.raw"), self.folder / "image")
        labels = dict(line.split() for line in listing.splitlines())
        self.assertEqual({label for label in labels.values() if not label.startswith("system_u:object_r:")}, set())
        types = {"./usr": "usr_t", "./usr/bin": "bin_t", "./usr/bin/coreward": "bin_t", "./usr/lib": "lib_t",
                 "./usr/lib/systemd/system": "systemd_unit_file_t", "./usr/share/man/man8": "man_t"}
        self.assertEqual({path: labels[path].split(":")[2] for path in types}, types)


class ForClusters(Scratch):
    def test_the_image_can_be_copied_and_holds_the_tarball(self):
        archive = f"oci-archive:{package('coreward-*-oci.tar')}"
        self.assertEqual([entry["platform"] for entry in json.loads(output("skopeo", "inspect", "--raw", archive))[
            "manifests"]], [{"os": "linux", "architecture": "amd64"}])
        # skopeo checks each digest.
        output("skopeo", "--insecure-policy", "copy", "--quiet", archive, f"oci:{self.folder}/layout:copy")
        output("umoci", "raw", "unpack", "--rootless", "--image", self.folder / "layout:copy", self.folder / "root")
        output("tar", "-xf", package("coreward-*-linux-x86_64.tar.gz"), "-C", self.folder)
        (tarball,) = self.folder.glob("coreward-*")
        self.assertEqual(output("diff", "--recursive", tarball, self.folder / "root/host/tarball"), "")
        self.assertEqual(output(self.folder / "root/bin/sh", "-c", "PATH=/none; echo a | sed s/a/b/"), "b\n")

    def test_the_packed_chart_is_the_source_with_its_links_followed(self):
        output("tar", "-xf", package("coreward-*.tgz"), "-C", self.folder)
        self.assertEqual([path for path in self.folder.rglob("*") if path.is_symlink()], [])
        self.assertEqual(output("diff", "--recursive", self.folder, CHECK_NEEDS.parent / "helm"), "")


class CheckOfNeeds(Scratch):
    def refused(self, kind, file):
        result = subprocess.run([CHECK_NEEDS, kind, file], stderr=subprocess.PIPE, text=True, check=False)
        self.assertEqual(result.returncode, 1, result.stderr)
        return set(re.findall(r" needs (\S+),", result.stderr))

    def test_it_names_another_library_and_each_newer_symbol_version(self):
        source = self.folder / "needy.cpp"
        source.write_text("#include <condition_variable>\n#include <stdlib.h>\n#include <zlib.h>\n"
                          "std::condition_variable changed; std::unique_lock<std::mutex> lock;\n"
                          "int main() { changed.wait(lock); return *zlibVersion() + arc4random(); }\n")
        output("g++", source, "-lz", "-o", self.folder / "needy")
        self.assertEqual(self.refused("program", self.folder / "needy"),
                         {"libz.so.1()", "libc.so.6(GLIBC_2.36)", "libstdc++.so.6(GLIBCXX_3.4.30)"})

    def test_it_names_what_an_rpm_requires_and_rhel_9_lacks(self):
        lacking = {"libcgroup.so.2()(64bit)", "libgcc_s.so.1(GCC_12.0.0)(64bit)", "dpkg"}
        spec = self.folder / "needy.spec"
        spec.write_text("Name: needy\nVersion: 1\nRelease: 1\nSummary: x\nLicense: MIT\nBuildArch: noarch\n"
                        f"Requires: libc.so.6(GLIBC_2.4)(64bit) {' '.join(lacking)}\n%description\n%files\n")
        output("rpmbuild", "--quiet", "--define", f"_topdir {self.folder}", "-bb", spec)
        self.assertEqual(self.refused("rpm", next(self.folder.rglob("*.rpm"))), lacking)
