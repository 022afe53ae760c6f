// The cpc framework: connects queue pairs.
#pragma once

#include <moor/context.hpp>

#define MOOR_API_cpc "1"

namespace moor {

class MOOR_EXPORT cpc : public context_component {
public:
    static constexpr framework_id framework{"cpc", MOOR_API_cpc};
};

} // namespace moor
