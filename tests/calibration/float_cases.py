"""Float instructions whose result the ISA fixes."""

from scalar import forms

ROUNDED, HALF, BRAIN = "{.rn,.rz,.rm,.rp}", "{f16,f16x2}", "{bf16,bf16x2}"
SINGLE_OR_DOUBLE = "{.f32,.ftz.f32,.f64}"
EXTREME = "{min,max}{,.NaN}{,.xorsign.abs}"

CASES = {
    **forms(f"{{add,sub,mul}}{{,{ROUNDED}}}{SINGLE_OR_DOUBLE} {{add,sub,mul}}{{.rn,.rm}}{{,.ftz}}.sat.f32", "T T T"),
    **forms(f"fma{ROUNDED}{SINGLE_OR_DOUBLE} fma.rn{{,.ftz}}.sat.f32 mad{{.rn,.rz}}{SINGLE_OR_DOUBLE}", "T T T T"),
    **forms(f"div{ROUNDED}{SINGLE_OR_DOUBLE} copysign.f{{32,64}}", "T T T"),
    **forms(f"{{rcp,sqrt}}{ROUNDED}{SINGLE_OR_DOUBLE} {{abs,neg}}{SINGLE_OR_DOUBLE}", "T T"),
    **forms(f"{{add,sub,mul}}{{,.rn}}.{{{HALF},{BRAIN}}} {{add,sub,mul}}{{.ftz,.sat,.ftz.sat}}.{HALF}", "T T T"),
    **forms(f"fma.rn{{,.ftz}}{{,.sat,.relu}}.{HALF} fma.rn{{,.relu}}.{BRAIN}", "T T T T"),
    **forms(f"{{abs,neg}}{{,.ftz}}.{HALF} {{abs,neg}}.{BRAIN}", "T T"),
    **forms("{min,max}{,.ftz}{,.NaN}{,.xorsign.abs}.{f32,f16,f16x2}", "T T T"),
    **forms(f"{EXTREME}.{BRAIN} {{min,max}}.f64", "T T T"),
    **forms("mul.f32", "T T T T", "OP %d, %a, %b; add.f32 %d, %d, %c", "then_add"),
    **forms("add.f32", "T T", "OP %d, %a, 0f3DCCCCCD", "bits_literal"),
    **forms("add.f{32,64}", "T T", "OP %d, %a, 0.1", "decimal_literal"),
}
