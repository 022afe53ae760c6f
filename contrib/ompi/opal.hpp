// Open MPI's internal headers, made fit for C++.
#pragma once

// They define these for Open MPI.
#undef PACKAGE_BUGREPORT
#undef PACKAGE_NAME
#undef PACKAGE_STRING
#undef PACKAGE_TARNAME
#undef PACKAGE_URL
#undef PACKAGE_VERSION

#include <opal_config.h>

extern "C" {
#include <opal/mca/btl/base/base.h>
#include <opal/mca/btl/btl.h>
#include <opal/mca/pmix/pmix.h>
#include <opal/runtime/opal.h>
#include <opal/util/proc.h>
}

#undef restrict
