// Finds bank conflicts in shared memory, when asked to.
#pragma once

#include "emulator/machine/state.h"

namespace gemmary::machine {

// Accesses that are served together. Each bank can give them one word.
inline void claim_banks(BankClaims& claims, Offset offset, int bytes) {
  for (unsigned word = offset / 4; word <= (offset + bytes - 1) / 4; ++word) {
    const auto [claim, is_new] = claims.emplace(word % 32, word);
    if (claim->second != word) {
      fault("bank conflict in shared memory, between offsets %u and %u", 4 * claim->second,
            4 * word);
    }
  }
}

// Lanes run apart here, so a warp's instruction is known by its place in the code and by how often
// the lane has been there. Wide accesses are served to 128 bytes' worth of lanes at a time.
inline void note_access(const void* site, Offset offset, int bytes) {
  if (!cluster->request.forbid_bank_conflicts) return;
  const int group = running->index % 32 * std::max(4, bytes) / 128;
  claim_banks(running_warp().bank_claims[{site, running->visits[site]++, group}], offset, bytes);
}

}  // namespace gemmary::machine
