# Debian's rpm has no macros for systemd or CMake, and those of RHEL and SUSE differ, so the commands are spelled out.
%{!?_unitdir:%global _unitdir %{_prefix}/lib/systemd/system}

# A rebuild compiles the sources against the system's shared libraries. packaging/build instead defines `stage`, a
# folder with the portable programs already built, and lists of the libraries inside them.
%if %{defined stage}
%global __os_install_post %{nil}
%define bundled() %(awk '{gsub(/-/, "_", $3); printf "bundled(%%s) = %%s ", $1, $3}' %{stage}/%1.bundled)
%endif

Name:           coreward
Version:        0.3.0
Release:        1%{?dist}
Summary:        Divide a Kubernetes node between the host and its pods
License:        Apache-2.0
Group:          System/Management
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  cmake >= 3.21
BuildRequires:  gcc-c++ >= 11
%if 0%{?suse_version}
BuildRequires:  ninja
%else
BuildRequires:  ninja-build
%endif
# RHEL, Fedora and SUSE all derive these names from the files that the build looks for.
BuildRequires:  cmake(CLI11)
BuildRequires:  cmake(fmt)
BuildRequires:  cmake(nlohmann_json)
BuildRequires:  cmake(spdlog)
BuildRequires:  cmake(tl-expected)
BuildRequires:  cmake(utf8cpp)
BuildRequires:  pkgconfig(grpc++)
BuildRequires:  pkgconfig(libarchive)
BuildRequires:  pkgconfig(libcgroup)
BuildRequires:  pkgconfig(libsystemd) >= 248
BuildRequires:  pkgconfig(protobuf-lite)
BuildRequires:  pkgconfig(tomlplusplus)
BuildRequires:  pkgconfig(yaml-cpp)
BuildRequires:  /usr/bin/grpc_cpp_plugin
BuildRequires:  /usr/bin/protoc
Requires(preun): coreutils
# So that systemctl is there to enable the unit when both arrive in one transaction.
OrderWithRequires: systemd
%{?stage:Provides: %{bundled coreward}}

%description
coreward splits a node's CPUs into reserved, shared and isolated pools, and
enforces the CPU, memory and process ID limits of the pods cgroup and of the
reserved cgroups beside an unmodified kubelet. Its service sets them before
the kubelet starts and repairs them when they drift, on cgroup v1 and v2.

%package isolcpus
Summary:        Offer a node's isolated CPUs as a Kubernetes resource
Group:          System/Management
Requires:       %{name} = %{version}-%{release}
OrderWithRequires: systemd
%{?stage:Provides: %{bundled coreward-isolcpus}}

%description isolcpus
This kubelet device plugin offers each CPU that the kernel isolates as one
device. coreward confines a container to the CPUs that it was granted.
It also serves the kubelet's PodResources API with the CPUs that coreward has
handed out, for NUMA-aware scheduling.

%prep
%setup -q

%if %{defined stage}
%install
cp -R %{stage}/root/. %{buildroot}
gzip -9n %{buildroot}%{_mandir}/man?/*
for program in coreward coreward-isolcpus; do
  mkdir -p $program && mv %{buildroot}/usr/share/doc/$program/THIRD-PARTY.txt $program
done
%else
%build
export CXXFLAGS="${CXXFLAGS:-%{optflags}}"
export LDFLAGS="${LDFLAGS:-%{?build_ldflags}} -pie -Wl,-z,relro,-z,now"
cmake -S . -B obj -G Ninja -DCMAKE_BUILD_TYPE=None -DCOREWARD_SHARED_LIBRARIES=ON \
  -DCMAKE_INSTALL_PREFIX=%{_prefix} -DCOREWARD_UNIT_DIR=%{_unitdir}
cmake --build obj %{?_smp_mflags}

%install
DESTDIR=%{buildroot} cmake --install obj
# Debian's rpm fails to compress them.
gzip -9n %{buildroot}%{_mandir}/man?/*

%check
test "$(obj/coreward --version)" = "coreward %{version}"
%endif

%post
# Enabled outright: the distributions' presets would leave it off, and the next boot undivided.
if [ "$1" -eq 1 ]; then
  systemctl --quiet enable coreward.service || :
  echo "coreward is enabled for the next boot, but not started."
  echo "  See what it would enforce:  coreward plan"
  echo "  Start it now:               systemctl start coreward"
  echo "  Or set the whole node up:   coreward setup --dry-run"
elif [ -d /run/systemd/system ]; then
  %{_bindir}/coreward after-upgrade || echo "coreward: the upgrade goes on; see \`coreward doctor\`" >&2
fi

%preun
if [ "$1" -eq 0 ]; then
  # It fails while containers need coreward, and rpm then leaves the package as it is.
  if [ -d /run/systemd/system ] && [ -x %{_bindir}/coreward ]; then
    %{_bindir}/coreward before-removal || exit 1
  fi
  systemctl --quiet --no-reload disable coreward.service || :
  if [ -d /run/systemd/system ]; then
    systemctl stop coreward.service || :
  fi
  # Without the state folder nothing was enforced since boot, or this is an image being built.
  if [ -d /run/coreward ]; then
    if timeout 60 %{_bindir}/coreward revert; then
      rm -rf /run/coreward || :
    else
      echo "coreward: revert failed; its limits may stay until the next reboot" >&2
    fi
  fi
  # `coreward setup --undo` needs that file, should coreward be installed again.
  find /var/lib/coreward -depth ! -name setup.json -delete 2>/dev/null || :
fi

%postun
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload || :
  if [ "$1" -ge 1 ]; then
    systemctl try-restart coreward.service || :
  fi
fi

%post isolcpus
# It offers nothing until the configuration says so, and can therefore start at once.
if [ "$1" -eq 1 ]; then
  systemctl --quiet enable coreward-isolcpus.service || :
  if [ -d /run/systemd/system ]; then
    systemctl start coreward-isolcpus.service || :
  fi
fi

%preun isolcpus
if [ "$1" -eq 0 ]; then
  systemctl --quiet --no-reload disable coreward-isolcpus.service || :
  if [ -d /run/systemd/system ]; then
    systemctl stop coreward-isolcpus.service || :
  fi
fi

%postun isolcpus
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload || :
  if [ "$1" -ge 1 ]; then
    systemctl try-restart coreward-isolcpus.service || :
  fi
fi

%files isolcpus
%{?stage:%license coreward-isolcpus/THIRD-PARTY.txt}
%{_bindir}/coreward-isolcpus
%{_unitdir}/coreward-isolcpus.service
%{_unitdir}-preset/80-coreward-isolcpus.preset
%{_mandir}/man8/coreward-isolcpus.8*

%files
%license LICENSE
%{?stage:%license coreward/THIRD-PARTY.txt}
%doc CHANGELOG.md docs/*.md
%{_bindir}/coreward
%{_unitdir}/coreward.service
%{_unitdir}-preset/80-coreward.preset
%{_mandir}/man5/coreward.toml.5*
%{_mandir}/man8/coreward.8*
%dir %{_datadir}/bash-completion
%dir %{_datadir}/bash-completion/completions
%{_datadir}/bash-completion/completions/coreward
%dir %{_datadir}/fish
%dir %{_datadir}/fish/vendor_completions.d
%{_datadir}/fish/vendor_completions.d/coreward.fish
%dir %{_datadir}/zsh
%dir %{_datadir}/zsh/site-functions
%{_datadir}/zsh/site-functions/_coreward
%{_datadir}/coreward
%dir %{_sysconfdir}/coreward
%dir %{_sysconfdir}/coreward/conf.d
%config(noreplace) %{_sysconfdir}/coreward/coreward.toml

%changelog
* Wed Dec 30 2026 Coreward maintainers <maintainers@users.noreply.coreward.example> - 0.3.0-1
- Safer defaults; CHANGELOG.md has each change and its upgrade step

* Sat Dec 26 2026 Coreward maintainers <maintainers@users.noreply.coreward.example> - 0.2.0-1
- The libraries are linked in, so that one package fits every current system.
- Containers that crun starts are placed, widened and released in full.

* Fri Dec 25 2026 Coreward maintainers <maintainers@users.noreply.coreward.example> - 0.1.0-1
- First release.
