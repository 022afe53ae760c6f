// Open MPI's internal headers, made fit for C++, and all that differs between 4.1 and 5.0.
#pragma once

// They define these for Open MPI.
#undef PACKAGE_BUGREPORT
#undef PACKAGE_NAME
#undef PACKAGE_STRING
#undef PACKAGE_TARNAME
#undef PACKAGE_URL
#undef PACKAGE_VERSION

#include <opal_config.h>

// Some headers never open their extern "C", and one never closes it.
#undef BEGIN_C_DECLS
#undef END_C_DECLS
#define BEGIN_C_DECLS
#define END_C_DECLS

#if OPAL_MAJOR_VERSION >= 5
// Version 5 does not install the headers of its threads, though others include them. Only inline
// functions that moor never calls need these names.
#include <pthread.h>
#undef MCA_threads_base_include_HEADER
#undef MCA_threads_mutex_base_include_HEADER
#define MCA_threads_base_include_HEADER <pthread.h>
#define MCA_threads_mutex_base_include_HEADER <pthread.h>
using opal_thread_internal_mutex_t = pthread_mutex_t;
using opal_thread_internal_cond_t = pthread_cond_t;
void opal_thread_internal_mutex_lock(pthread_mutex_t*);
int opal_thread_internal_mutex_trylock(pthread_mutex_t*);
void opal_thread_internal_mutex_unlock(pthread_mutex_t*);
#endif

extern "C" {
#include <opal/mca/btl/base/base.h>
#include <opal/mca/btl/btl.h>
#include <opal/runtime/opal.h>
#include <opal/util/proc.h>
#if OPAL_MAJOR_VERSION < 5
#include <opal/mca/pmix/pmix.h>
#else
#include <opal/mca/pmix/pmix-internal.h>
#endif
}

#undef restrict

namespace moor::ompi {

#if OPAL_MAJOR_VERSION < 5

constexpr unsigned puts_complete_remotely = 0;
constexpr auto modex_everywhere = OPAL_PMIX_GLOBAL;

inline bool is_in_job() noexcept {
    return opal_pmix.initialized != nullptr && opal_pmix.initialized() != 0;
}

inline uint32_t ranks_in_job() noexcept {
    const opal_process_name_t whole_job{OPAL_PROC_MY_NAME.jobid, OPAL_VPID_WILDCARD};
    uint32_t ranks = 1;
    uint32_t* place = &ranks;
    int result = OPAL_SUCCESS;
    OPAL_MODEX_RECV_VALUE(result, OPAL_PMIX_JOB_SIZE, &whole_job, &place, OPAL_UINT32)
    // An isolated singleton has no launcher to ask.
    return result == OPAL_SUCCESS ? ranks : 1;
}

inline void hand_over(const mca_btl_active_message_callback_t& handler, mca_btl_base_module_t& by,
                      mca_btl_base_tag_t tag, mca_btl_base_segment_t message) noexcept {
    // Only its segments are read, and clearing the rest would cost as much as the delivery.
    mca_btl_base_descriptor_t descriptor; // NOLINT(cppcoreguidelines-pro-type-member-init)
    descriptor.des_segments = &message;
    descriptor.des_segment_count = 1;
    handler.cbfunc(&by, tag, &descriptor, handler.cbdata);
}

#else

/// Without this flag osc would emulate one-sided calls with messages.
constexpr unsigned puts_complete_remotely = MCA_BTL_FLAGS_RDMA_REMOTE_COMPLETION;
constexpr auto modex_everywhere = PMIX_GLOBAL;

inline bool is_in_job() noexcept {
    return PMIx_Initialized() != 0;
}

inline uint32_t ranks_in_job() noexcept {
    return opal_process_info.num_procs;
}

/// Only that emulation would read the sender's endpoint.
inline void hand_over(const mca_btl_active_message_callback_t& handler, mca_btl_base_module_t& by,
                      mca_btl_base_tag_t tag, mca_btl_base_segment_t message) noexcept {
    const mca_btl_base_receive_descriptor_t descriptor{nullptr, &message, 1, tag, handler.cbdata};
    handler.cbfunc(&by, &descriptor);
}

#endif

} // namespace moor::ompi
