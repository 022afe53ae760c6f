#pragma once

#include <moor/help.hpp>

namespace moor::ompi {

/// Shows a message once for the whole job, however many ranks have it, and has the rest counted.
/// The message is on its way when this returns, even if the job then aborts.
void show_once_per_job(const help_message& message);

/// Says how many other ranks had the messages that this one showed. Call it as the BTL closes.
void report_job_repeats();

} // namespace moor::ompi
