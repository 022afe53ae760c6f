// The memory framework: tells the caches when pages go away.
#pragma once

#include <moor/context.hpp>

#define MOOR_API_memory "1"

namespace moor {

class MOOR_EXPORT memory_monitor : public context_component {
public:
    static constexpr framework_id framework{"memory", MOOR_API_memory};
};

} // namespace moor
