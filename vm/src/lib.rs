//! The Renyi virtual machine.
