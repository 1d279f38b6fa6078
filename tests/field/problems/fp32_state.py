import torch
import torch.nn as nn


class Model(nn.Module):
    def __init__(self, batch, hidden):
        super().__init__()
        self.cell = nn.Linear(2 * hidden, hidden)
        self.state = torch.randn(batch, hidden)

    def forward(self, x):
        return torch.tanh(self.cell(torch.cat([x, self.state.to(x.device)], 1)))


batch = 8
hidden = 32


def get_inputs():
    return [torch.randn(batch, hidden)]


def get_init_inputs():
    return [batch, hidden]
