"""The source packages build. Neither build is optimised, which halves its time."""
import os
import shutil

from test_packages import Scratch, output, package


class Sources(Scratch):
    def test_the_source_rpm_gives_a_program_that_loads_the_systems_libraries(self):
        """This build also compiles each file alone, which shows that it includes what it uses."""
        output("env", "CXXFLAGS=-O0", f"HOME={self.folder}", "rpmbuild", "--quiet", "--nodeps",
               "--define", f"_topdir {self.folder}", "--rebuild", package("*.src.rpm"))
        requires = output("rpm", "-qp", "--requires", next(self.folder.glob("RPMS/*/coreward-[0-9]*.rpm")))
        for library in ("libcgroup.so", "libfmt.so", "libspdlog.so", "libtomlplusplus.so", "libyaml-cpp.so"):
            self.assertIn(library, requires)

    def test_the_source_tarball_builds_and_links_another_libcgroup(self):
        output("tar", "-xzf", package("coreward-*.[0-9].tar.gz"), "-C", self.folder, "--strip-components=1")
        archive = shutil.copy("/usr/lib/x86_64-linux-gnu/libcgroup.a", self.folder / "changed.a")
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.folder)
        output("cmake", "--preset", "release", "-DCMAKE_BUILD_TYPE=Debug", "-DCMAKE_CXX_FLAGS_DEBUG=",
               f"-DCOREWARD_ARCHIVE_cgroup={archive}")
        output("cmake", "--build", "--preset", "release", "--target", "coreward")
        self.assertIn(f"{archive}(", (self.folder / "build/coreward.map").read_text())
        self.assertRegex(output("build/coreward", "--version"), r"^coreward \d")
