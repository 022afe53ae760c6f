// The path framework: finds path records.
#pragma once

#include <moor/context.hpp>

#define MOOR_API_path "1"

namespace moor {

class MOOR_EXPORT path_resolver : public context_component {
public:
    static constexpr framework_id framework{"path", MOOR_API_path};
};

} // namespace moor
