// Decides whether the candidate's results are right.
#pragma once

#include "verify/examining/trial.hpp"
#include "verify/model/outcome.hpp"

namespace warpvet::verify {

/// `last_answer` holds the reference's results for other inputs, as a decoy. It may be null.
/// Of the results that are `random`, only the form is judged.
void assess(Trial& trial, const Answer& answer, const Answer* last_answer, Outcome& outcome,
            const std::vector<std::string>& random = {});

StockResult take_stock_test(const Answer& expected, const Answer& answer);

}  // namespace warpvet::verify
