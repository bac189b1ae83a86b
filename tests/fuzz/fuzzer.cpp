// libFuzzer's entry points. COREWARD_FUZZ_TARGET names the target, and without it they are listed.
// The first argument is the corpus, into which the seeds go.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "fuzz/targets.h"

namespace {
const coreward::FuzzTarget* target = nullptr;
}

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  const char* name = std::getenv("COREWARD_FUZZ_TARGET");
  for (const coreward::FuzzTarget& known : coreward::fuzz_targets()) {
    if (name == nullptr) std::puts(std::string(known.name).c_str());
    if (name != nullptr && known.name == name) target = &known;
  }
  if (target == nullptr) std::exit(name == nullptr ? 0 : 2);
  if (*argc < 2 || !std::filesystem::is_directory((*argv)[1])) return 0;
  for (std::size_t i = 0; i < target->seeds.size(); ++i)
    std::ofstream(std::filesystem::path((*argv)[1]) / ("seed" + std::to_string(i)), std::ios::binary)
        << target->seeds[i];
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  target->run({reinterpret_cast<const char*>(data), size});
  return 0;
}
